"""The ledger of what each tenant has used lately, as one router keeps it.

Each rate limit is a leaky bucket. What a tenant has used drains away evenly, at the rate of its
limit, and a change is refused if it would fill the bucket past one minute's worth. Concurrency is
counted in slots, and each open request holds one.

`shared_ledger.py` applies the same rules in Valkey. Change the two together.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from callgate_router.config.access import Limits

LimitName = Literal["requests", "tokens", "concurrency"]


class Change(Struct):
    """A change to a tenant's account. It is applied whole, or else only frees its slots."""

    requests: int = 0
    tokens: int = 0  # Negative for a refund.
    hold_slots: list[str] = []  # The slots to take, or to renew in the shared ledger.
    free_slots: list[str] = []
    ignore_limits: bool = False


class Balance(Struct, frozen=True):
    """What a tenant has in use after a change, or without it if the change was refused."""

    requests: float = 0
    tokens: float = 0
    refused_by: LimitName | None = None


@dataclass
class _Account:
    requests: float = 0
    tokens: float = 0
    drained_at: float = 0
    slots: set[str] = field(default_factory=set)

    def drain(self, limits: Limits, now: float) -> None:
        elapsed_s = now - self.drained_at
        self.requests = _left_after(self.requests, limits.requests_per_minute, elapsed_s)
        self.tokens = _left_after(self.tokens, limits.tokens_per_minute, elapsed_s)
        self.drained_at = now

    def exceeded_limit(self, limits: Limits, change: Change) -> LimitName | None:
        """Return the first limit that the change would exceed, if there is one."""
        slots = len(self.slots) + len(change.hold_slots)
        if change.hold_slots and _exceeds(slots, limits.concurrent_requests):
            return "concurrency"
        requests = self.requests + change.requests
        if change.requests and _exceeds(requests, limits.requests_per_minute):
            return "requests"
        # This applies even to a change with no tokens, so a tenant in debt can start no request.
        if _exceeds(self.tokens + change.tokens, limits.tokens_per_minute):
            return "tokens"
        return None


class LocalLedger:
    """The accounts of all tenants in this router's memory. They count only its own requests."""

    def __init__(self) -> None:
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)

    def held_slots(self, tenant: str) -> list[str]:
        return list(self._accounts[tenant].slots)

    def apply(self, tenant: str, limits: Limits, change: Change) -> Balance:
        """Apply a change unless a limit refuses it, and return the tenant's balance."""
        account = self._accounts[tenant]
        account.drain(limits, time.monotonic())
        account.slots.difference_update(change.free_slots)
        refused_by = None if change.ignore_limits else account.exceeded_limit(limits, change)
        if not refused_by:
            account.requests += change.requests
            account.tokens = max(0, account.tokens + change.tokens)
            account.slots.update(change.hold_slots)
        return Balance(account.requests, account.tokens, refused_by)


def _left_after(used: float, limit_per_minute: int | None, elapsed_s: float) -> float:
    """Return how much of `used` has not drained away. With no limit, nothing is counted."""
    if not limit_per_minute:
        return 0
    return max(0, used - limit_per_minute * elapsed_s / 60)


def _exceeds(total: float, limit: int | None) -> bool:
    return limit is not None and total > limit
