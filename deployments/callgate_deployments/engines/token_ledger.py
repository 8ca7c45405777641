"""A replica's work in tokens, which routers and the autoscaler go by."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_deployments.engines.live_tokens import LiveTokens
from callgate_router.core.engine import Generation, Prefix
from callgate_router.routing.prefixes import tokens_in
from callgate_router.routing.replica_view import TokenLoad, count_held


@dataclass(slots=True)
class Entry:
    """One generation's part of the ledger."""

    generation: Generation
    queued_tokens: int
    promised: tuple[Prefix, ...]  # Reported as held, since the engine is about to compute them.


class TokenLedger:
    """Counts queued, open and live tokens. A batch's generations make way, and count as none."""

    def __init__(
        self, held: HeldPrefixes, cache_tokens: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.held = held
        self.live = LiveTokens(held, clock)
        self.queued_tokens = 0
        self.tokens_on_hold = 0  # Those of the new sessions that wait for room.
        self._cache_tokens = cache_tokens
        self._open_tokens = 0

    @property
    def load(self) -> TokenLoad:
        self.live.forget_idle()
        return TokenLoad(
            queued=self.queued_tokens,
            open=self._open_tokens,
            live=self.live.total + self.tokens_on_hold,
        )

    def add(self, generation: Generation) -> Entry:
        prefixes = generation.prefixes
        held = count_held(prefixes[::-1], self.held.all)
        # A queue can be far longer than the cache, and routers would have to index all of it.
        has_room = self.queued_tokens < self._cache_tokens and not generation.in_background
        entry = Entry(generation, queued_tokens=0, promised=prefixes[held:] if has_room else ())
        self.held.add(entry.promised)
        if generation.in_background:
            return entry
        if generation.session:
            self.live.note_session(generation.session)
        if not generation.transfer:
            entry.queued_tokens = len(generation.prompt) - tokens_in(held)
        self.queued_tokens += entry.queued_tokens
        self._open_tokens += len(generation.prompt)
        if self._cache_tokens:
            self.live.note_use(generation, reused=max(held, self.live.count_live(prefixes)))
        return entry

    def prompt_is_read(self, entry: Entry) -> None:
        self.queued_tokens -= entry.queued_tokens
        entry.queued_tokens = 0

    def remove(self, entry: Entry) -> None:
        self.prompt_is_read(entry)
        self.held.remove(entry.promised)
        if entry.generation.in_background:
            return
        self._open_tokens -= len(entry.generation.prompt)
        if self._cache_tokens:
            self.live.note_use(entry.generation, reused=0)
