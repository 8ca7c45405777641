"""Who gets the next free slot: the tenant that has been served the fewest tokens for its weight."""

import asyncio
from collections import Counter


class FairSlots:
    """Service is counted only while someone waits. So a tenant earns nothing by being idle, and owes nothing for
    having used capacity that nobody else wanted."""

    def __init__(self, slots: int) -> None:
        self.running = Counter[str]()
        self._free = slots
        self._waiting: dict[str, dict[asyncio.Future[None], float]] = {}  # In order of arrival, each with its cost.
        self._served: dict[str, float] = {}

    @property
    def is_full(self) -> bool:
        return not self._free

    def waiting(self, tenant: str | None = None) -> int:
        return sum(map(len, self._waiting.values())) if tenant is None else len(self._waiting.get(tenant, ()))

    async def acquire(self, tenant: str, cost: float, urgent: bool = False) -> None:
        """`cost` is charged when the slot is given. An urgent request goes before its tenant's others."""
        if self._free:
            self._free -= 1
            self.running[tenant] += 1
            return
        if tenant not in self._waiting:
            least = min((self._served[other] for other in self._waiting), default=0)
            self._served[tenant] = max(self._served.get(tenant, 0), least)
        turn = asyncio.get_running_loop().create_future()
        if urgent:
            self._waiting[tenant] = {turn: cost} | self._waiting.get(tenant, {})
        else:
            self._waiting.setdefault(tenant, {})[turn] = cost
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(tenant)
            elif turn in self._waiting.get(tenant, ()):
                self._remove(tenant, turn)
            raise

    def charge(self, tenant: str, cost: float) -> None:
        if self._waiting:
            self._served[tenant] = self._served.get(tenant, 0) + cost

    def release(self, tenant: str) -> None:
        self.running[tenant] -= 1
        self._free += 1
        while self._free and self._waiting:
            chosen = min(self._waiting, key=lambda name: (self._served[name], self.running[name]))
            turn = next(iter(self._waiting[chosen]))
            cost = self._remove(chosen, turn)
            if not turn.cancelled():
                self._free -= 1
                self.running[chosen] += 1
                self.charge(chosen, cost)
                turn.set_result(None)

    def _remove(self, tenant: str, turn: asyncio.Future[None]) -> float:
        cost = self._waiting[tenant].pop(turn)
        if not self._waiting[tenant]:
            del self._waiting[tenant]
        if not self._waiting:
            self._served.clear()
        return cost
