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
    sessions_on_hold: int = 0  # A number of generations, whose tokens count as live.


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
        self.held: set[Prefix] = set()  # With the keys of the sessions that are live there.
        self.unheard_tokens = 0  # What the generations on their way will add to `load.queued`.
        self._only_in_host: set[Prefix] = set()
        # The tokens and the prefixes that each adds, by its id.
        self._unheard: dict[str, tuple[int, Sequence[Prefix]]] = {}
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
        known = self.count_known(generation.prefixes[::-1])
        tokens = len(generation.prompt) - tokens_in(known)
        prefixes = generation.prefixes[known:] if self.cache_tokens else ()
        self._unheard[generation.id] = (tokens, prefixes)
        self.unheard_tokens += tokens
        self._unheard_prefixes.update(prefixes)

    def note_heard(self, id: str) -> None:
        """The replica's own news now cover this generation, or it has ended."""
        tokens, prefixes = self._unheard.pop(id, (0, ()))
        self.unheard_tokens -= tokens
        self._unheard_prefixes.difference_update(prefixes)

    def count_known(self, longest_first: Sequence[Prefix]) -> int:
        """How many of a prompt's prefixes the replica holds, or is being sent."""
        count = count_held(longest_first, self.held)
        if self._unheard_prefixes:
            count += count_held(longest_first[: len(longest_first) - count], self._unheard_prefixes)
        return count

    def tokens_saved(self, longest_first: Sequence[Prefix]) -> float:
        """How many tokens the cache saves a prompt that has these prefixes."""
        held = self.count_known(longest_first)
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
