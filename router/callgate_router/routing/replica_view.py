"""What a router knows about one replica's cache and work."""

from bisect import bisect_left
from collections.abc import Container, Sequence
from enum import IntEnum

from msgspec import Struct

from callgate_router.core.engine import Generation, Prefix
from callgate_router.routing.prefixes import tokens_in

_HOST_COST = 0.2  # Of fetching a token from host memory, relative to computing it.
_UNNOTICED_TOKENS = 2048
# How often a generation may be declined by a replica whose queue is over `ReplicaView.max_queued`.
MAX_DECLINES = 3


class Tier(IntEnum):
    """The nearest place in which a replica has a prefix."""

    NONE = 0
    HOST = 1
    DEVICE = 2


class TokenLoad(Struct, frozen=True, array_like=True):
    """A replica's interactive work for all routers, in tokens of prompts."""

    queued: int = 0  # Those that it has still to compute.
    open: int = 0  # All those of the generations that wait or run.
    live: int = 0  # All that were used lately. What prompts share counts once.


class News(Struct, frozen=True, array_like=True):
    """What a replica tells every router when its cache or its load has changed."""

    load: TokenLoad
    changes: dict[Prefix, Tier]


class ReplicaView:
    """A replica's `News` so far, and the generations that are on their way to it.

    It has no more prefixes than the replica reports, so its size follows that of the cache.
    """

    def __init__(self, cache_tokens: int) -> None:
        self.cache_tokens = cache_tokens  # On the device. It is 0 if the replica reports no cache.
        self.load = TokenLoad()
        self.held: set[Prefix] = set()
        self.unheard_tokens = 0  # What the generations on their way will add to `load.queued`.
        self._only_in_host: set[Prefix] = set()
        self._unheard: dict[str, int] = {}  # By the id of the generation.
        self._unheard_prefixes: set[Prefix] = set()

    def update(self, news: News) -> None:
        self.load = news.load
        for prefix, tier in news.changes.items():
            if tier is Tier.NONE:
                self.held.discard(prefix)
            else:
                self.held.add(prefix)
            if tier is Tier.HOST:
                self._only_in_host.add(prefix)
            else:
                self._only_in_host.discard(prefix)

    @property
    def max_queued(self) -> int:
        """The queue past which this view is out of date, since other routers have added to it."""
        return self.load.queued + self.unheard_tokens + _UNNOTICED_TOKENS

    def note_sent(self, generation: Generation) -> None:
        """Count a generation until `note_heard`, so that a burst does not all go to one replica."""
        tokens = len(generation.prompt) - int(self.tokens_saved(generation.prefixes[::-1]))
        self._unheard[generation.id] = tokens
        self.unheard_tokens += tokens
        if self.cache_tokens:
            self._unheard_prefixes.update(generation.prefixes)

    def note_heard(self, id: str) -> None:
        """The replica's own news now cover this generation, or it has ended."""
        self.unheard_tokens -= self._unheard.pop(id, 0)
        if not self._unheard:
            self._unheard_prefixes.clear()

    def tokens_saved(self, longest_first: Sequence[Prefix]) -> float:
        """How many tokens the cache saves a prompt that has these prefixes."""
        held = count_held(longest_first, self.held)
        if self._unheard_prefixes:
            held = max(held, count_held(longest_first, self._unheard_prefixes))
        tokens = tokens_in(held)
        if not (held and self._only_in_host):
            return tokens
        shortest_first = longest_first[::-1]
        on_device = bisect_left(shortest_first, True, hi=held, key=self._only_in_host.__contains__)
        return tokens - _HOST_COST * (tokens - tokens_in(on_device))


def count_held(longest_first: Sequence[Prefix], held: Container[Prefix]) -> int:
    """How many of a prompt's prefixes are held.

    An engine evicts a prompt from its end. So whoever has a prefix has the shorter ones too, and a
    binary search will do.
    """
    return len(longest_first) - bisect_left(longest_first, True, key=held.__contains__)
