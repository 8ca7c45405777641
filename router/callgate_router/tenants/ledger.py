"""What each tenant has used lately. Use drains away evenly, a limit's worth in a minute."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from callgate_router.config.access import Limits

Kind = Literal["requests", "tokens", "concurrency"]


class Change(Struct):
    """All of it happens or none. With `force` it is not held to the limits."""

    requests: int = 0
    tokens: int = 0  # A refund is negative.
    hold: list[str] = []  # Slots of concurrent requests.
    free: list[str] = []
    force: bool = False


class Balance(Struct, frozen=True):
    requests: float = 0  # In use.
    tokens: float = 0
    refused: Kind | None = None


@dataclass
class _Account:
    requests: float = 0
    tokens: float = 0
    at: float = 0
    slots: set[str] = field(default_factory=set)


class LocalLedger:
    """This router's own. `shared_ledger.py` has the same rules for the store."""

    def __init__(self) -> None:
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)

    def slots(self, tenant: str) -> list[str]:
        return list(self._accounts[tenant].slots)

    def apply(self, tenant: str, limits: Limits, change: Change) -> Balance:
        account, now = self._accounts[tenant], time.monotonic()
        account.requests = _drained(account.requests, limits.requests_per_minute, now - account.at)
        account.tokens = _drained(account.tokens, limits.tokens_per_minute, now - account.at)
        account.at = now
        wanted: dict[Kind, tuple[float, int | None]] = {
            "concurrency": (len(change.hold) and len(account.slots) + len(change.hold), limits.concurrent_requests),
            "requests": (change.requests and account.requests + change.requests, limits.requests_per_minute),
            "tokens": (account.tokens + change.tokens, limits.tokens_per_minute),
        }
        for kind, (total, limit) in wanted.items():
            if limit and total > limit and not change.force:
                return Balance(account.requests, account.tokens, kind)
        account.requests += change.requests
        account.tokens = max(0, account.tokens + change.tokens)
        account.slots.update(change.hold)
        account.slots.difference_update(change.free)
        return Balance(account.requests, account.tokens)


def _drained(used: float, per_minute: int | None, seconds: float) -> float:
    return max(0, used - per_minute * seconds / 60) if per_minute else 0
