"""A replica's work in tokens, which routers and the autoscaler go by."""

import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_deployments.engines.live_tokens import LIVE_FOR_S, LiveSessions, LiveTokens
from callgate_router.core.engine import Generation, Prefix
from callgate_router.routing.prefixes import tokens_in
from callgate_router.routing.replica_view import TokenLoad, count_held


@dataclass(slots=True, eq=False)
class Entry:
    """One generation's part of the ledger."""

    generation: Generation
    seen: int  # How many of its prefixes an earlier prompt had.
    promised: tuple[Prefix, ...]  # Reported as held, since the engine is about to compute them.
    queued_tokens: int = 0


class TokenLedger:
    """Counts queued, open and live tokens. A batch's generations make way, and count as none.

    A prompt is live only from its start, since one that never starts is not charged to its tenant.
    """

    def __init__(
        self, held: HeldPrefixes, cache_tokens: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.held = held
        self.live = LiveTokens(clock)
        self.sessions = LiveSessions(held, clock)
        self.queued_tokens = 0
        # The `SessionGate` counts these two.
        self.sessions_on_hold = 0
        self.tokens_on_hold = 0
        self._cache_tokens = cache_tokens
        self._clock = clock
        self._open_tokens = 0
        self._running = OrderedDict[Entry, float]()  # With when each was last noted as live.

    def current_load(self) -> TokenLoad:
        """Bring what is live up to date, and return the load."""
        due_time = self._clock() - LIVE_FOR_S / 2
        while self._running and next(iter(self._running.values())) < due_time:
            self._note_running(self._running.popitem(last=False)[0])
        self.live.forget_idle()
        self.sessions.forget_idle()
        return TokenLoad(
            queued=self.queued_tokens,
            open=self._open_tokens,
            live=self.live.total + self.tokens_on_hold,
            sessions_on_hold=self.sessions_on_hold,
        )

    def count_seen(self, prefixes: tuple[Prefix, ...]) -> int:
        """How many of a prompt's prefixes are held, or are live although they were evicted."""
        return max(count_held(prefixes[::-1], self.held.all), self.live.count_live(prefixes))

    def add(self, generation: Generation) -> Entry:
        prefixes = generation.prefixes
        cached = count_held(prefixes[::-1], self.held.all)
        # A queue can be far longer than the cache, and routers would have to index all of it.
        has_room = self.queued_tokens < self._cache_tokens and not generation.in_background
        entry = Entry(generation, self.count_seen(prefixes), prefixes[cached:] if has_room else ())
        self.held.add(entry.promised)
        if generation.in_background:
            return entry
        if not generation.transfer:
            entry.queued_tokens = len(generation.prompt) - tokens_in(cached)
        self.queued_tokens += entry.queued_tokens
        self._open_tokens += len(generation.prompt)
        return entry

    def start(self, entry: Entry) -> None:
        if not (entry.generation.in_background or entry in self._running):
            self._note_running(entry)

    def prompt_is_read(self, entry: Entry) -> None:
        self.queued_tokens -= entry.queued_tokens
        entry.queued_tokens = 0

    def remove(self, entry: Entry) -> None:
        self.prompt_is_read(entry)
        self.held.remove(entry.promised)
        if not entry.generation.in_background:
            self._open_tokens -= len(entry.generation.prompt)
        if self._running.pop(entry, None) is not None:
            self._note_live(entry)

    def _note_running(self, entry: Entry) -> None:
        self._running[entry] = self._clock()
        self._note_live(entry)

    def _note_live(self, entry: Entry) -> None:
        generation = entry.generation
        if generation.session:
            self.sessions.note(generation.session)
        if generation.prefixes and self._cache_tokens:
            self.live.note(generation, reused=entry.seen)
            if generation.affinity:
                self.sessions.note(generation.affinity)
