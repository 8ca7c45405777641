"""Holding new sessions back while live ones fill a replica's cache.

Past that point each turn evicts the prompt of the next, and the engine computes them all again and
again. It is better that a few sessions wait than that all crawl.
"""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from callgate_deployments.engines.token_ledger import TokenLedger
from callgate_router.core.engine import Generation
from callgate_router.routing.prefixes import tokens_in

LOOK_EVERY_S = 0.25
_MIN_TOKENS = 2048  # A prompt with fewer new ones evicts too little to be worth holding.
# These shares of the cache count as full. Prompts that never come back lose nothing by an eviction,
# so some of the live tokens must have been used twice.
_MAX_LIVE = 0.8
_MAX_REUSED = 0.4


class _Waiting(NamedTuple):
    generation: Generation
    since: float


class SessionGate:
    """Decides which generations wait, and when each may go on. `capacity` is that of all tiers."""

    def __init__(
        self,
        ledger: TokenLedger,
        capacity: Callable[[], float],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._ledger = ledger
        self._capacity = capacity
        self._clock = clock
        self._waiting: dict[str, dict[str, _Waiting]] = {}  # By tenant and id, the oldest first.

    def count_waiting(self, tenant: str) -> int:
        return len(self._waiting.get(tenant, ()))

    def hold_if_needed(self, generation: Generation) -> bool:
        """Return whether the generation must wait until `release` gives it."""
        if not self._capacity():  # The engine reports no cache, so there is none to protect.
            return False
        if not (generation.max_hold_s and self._is_new_session(generation)):
            return False
        if generation.tenant not in self._waiting and self._has_room(generation):
            return False
        waiting = _Waiting(generation, since=self._clock())
        self._waiting.setdefault(generation.tenant, {})[generation.id] = waiting
        self._ledger.sessions_on_hold += 1
        self._ledger.tokens_on_hold += len(generation.prompt)
        return True

    def release(self) -> Iterator[Generation]:
        """Give those that may go on. Start each in the ledger before taking the next."""
        for tenant in sorted(self._waiting, key=self._ledger.live.weighted_tokens):
            while own := self._waiting.get(tenant):
                generation, since = next(iter(own.values()))
                is_old = self._clock() - since >= generation.max_hold_s
                if (
                    not is_old
                    and self._is_new_session(generation)
                    and not self._has_room(generation)
                ):
                    break
                self.forget(generation)
                yield generation

    def forget(self, generation: Generation) -> None:
        own = self._waiting.get(generation.tenant, {})
        if own.pop(generation.id, None):
            self._ledger.sessions_on_hold -= 1
            self._ledger.tokens_on_hold -= len(generation.prompt)
            if not own:
                del self._waiting[generation.tenant]

    def _is_new_session(self, generation: Generation) -> bool:
        if generation.in_background or generation.resumed or generation.transfer:
            return False
        if not generation.prefixes:
            return False
        unseen = len(generation.prompt) - tokens_in(self._ledger.count_seen(generation.prefixes))
        return unseen > max(_MIN_TOKENS, len(generation.prompt) / 4)

    def _has_room(self, generation: Generation) -> bool:
        live, capacity = self._ledger.live, self._capacity()
        tokens = len(generation.prompt)
        if live.total + tokens <= _MAX_LIVE * capacity or live.reused < _MAX_REUSED * capacity:
            return True
        if not self._ledger.queued_tokens:
            return True  # The engine has time to spare.
        weights = live.weights | {generation.tenant: generation.weight}
        fair_share = _MAX_LIVE * capacity * generation.weight / sum(weights.values())
        return live.by_tenant[generation.tenant] + tokens <= fair_share
