"""Letting generations into a replica's queue, with regard to their tokens and its cache."""

import asyncio
import statistics
import time
from collections import deque
from collections.abc import Callable

from callgate_deployments.engines.interface import LocalEngine
from callgate_deployments.engines.news_feed import NewsFeed
from callgate_deployments.engines.session_gate import LOOK_EVERY_S, SessionGate
from callgate_deployments.engines.token_ledger import Entry, TokenLedger
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Generation
from callgate_router.core.errors import Declined, unavailable

_RECENT_S = 10
_MAX_RECENT = 256


class TokenAdmission:
    """Keeps the ledger, the gate for new sessions and the routers' news in step.

    Call `enter` for a generation, `start` when it has a slot, `prompt_is_read` at its first output,
    and always `leave`.
    """

    def __init__(self, engine: LocalEngine, config: ModelConfig) -> None:
        self.ledger = TokenLedger(engine.held, engine.info.cache_tokens)
        self.news = NewsFeed(self.ledger)
        self._gate = SessionGate(self.ledger, lambda: engine.cache_capacity)
        self._max_waiting = config.max_waiting_requests
        self._engine = engine
        self._entries: dict[str, Entry] = {}  # These three are by the id of the generation.
        self._entered_at: dict[str, float] = {}
        self._on_hold: dict[str, asyncio.Event] = {}
        self._next_look: asyncio.TimerHandle | None = None
        self._first_tokens = deque[tuple[float, float]](maxlen=_MAX_RECENT)  # When, and how late.

    @property
    def cache_fill(self) -> float:
        """The share of the cache that sessions which come back need. It can be above 1.

        Any thread may read this.
        """
        capacity = self._engine.cache_capacity
        return self.ledger.live.reused / capacity if capacity else 0

    @property
    def first_token_s(self) -> float:
        """The mean time from entering to the first token lately, or else the longest wait now."""
        now = time.monotonic()
        if recent := [late for at, late in self._first_tokens if at > now - _RECENT_S]:
            return statistics.fmean(recent)
        return now - next(iter(self._entered_at.values()), now)

    async def enter(self, generation: Generation, on_admitted: Callable[[], None]) -> None:
        """Return when the generation may join the queue, which for most is at once."""
        limit = generation.max_queued_tokens
        if limit is not None and self.ledger.queued_tokens > limit:
            raise unavailable("The replica has more queued than the router knew.", Declined)
        if not generation.in_background:
            self._entered_at[generation.id] = time.monotonic()
        may_wait = self._gate.count_waiting(generation.tenant) < self._max_waiting
        is_on_hold = may_wait and self._gate.hold_if_needed(generation)
        if not is_on_hold:
            self._entries[generation.id] = self.ledger.add(generation)
        self.news.publish()  # Its router counts the generation itself only until it is admitted.
        on_admitted()
        if is_on_hold:
            released = self._on_hold[generation.id] = asyncio.Event()
            self._look_again_soon()
            await released.wait()

    def start(self, generation: Generation) -> None:
        self.ledger.start(self._entries[generation.id])
        self.news.publish()

    def prompt_is_read(self, generation: Generation) -> None:
        self.ledger.prompt_is_read(self._entries[generation.id])
        if entered_at := self._entered_at.pop(generation.id, None):
            now = time.monotonic()
            self._first_tokens.append((now, now - entered_at))
        self.news.publish()

    def leave(self, generation: Generation) -> None:
        self._entered_at.pop(generation.id, None)
        if self._on_hold.pop(generation.id, None):
            self._gate.forget(generation)
        if entry := self._entries.pop(generation.id, None):
            self.ledger.remove(entry)
        self.news.publish()

    def _look_again_soon(self) -> None:
        if self._on_hold and not self._next_look:
            self._next_look = asyncio.get_running_loop().call_later(LOOK_EVERY_S, self._release)

    def _release(self) -> None:
        self._next_look = None
        for generation in self._gate.release():
            self._entries[generation.id] = self.ledger.add(generation)
            self.start(generation)  # It has been given its room.
            self._on_hold.pop(generation.id).set()
        self.news.publish()
        self._look_again_soon()
