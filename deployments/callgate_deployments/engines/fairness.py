"""Sharing an engine's slots between tenants."""

import asyncio
from collections import Counter

_Turn = asyncio.Future[None]  # It is done when its request has a slot.


class FairSlots:
    """Gives each free slot to the waiting tenant that has been served least.

    Service is measured in tokens divided by the tenant's weight, which callers give as a `cost`.
    It is counted only while some request is waiting. So a tenant cannot save up a share while it
    is idle, and is not set back for having used capacity that nobody else wanted.
    """

    def __init__(self, slots: int) -> None:
        self.running = Counter[str]()  # By tenant.
        self._free = slots
        self._waiting: dict[str, dict[_Turn, float]] = {}  # By tenant, in order, with their costs.
        self._served: dict[str, float] = {}

    @property
    def is_full(self) -> bool:
        return not self._free

    def waiting(self, tenant: str | None = None) -> int:
        """How many requests of this tenant wait, or of all tenants."""
        if tenant is None:
            return sum(map(len, self._waiting.values()))
        return len(self._waiting.get(tenant, ()))

    async def acquire(self, tenant: str, cost: float, urgent: bool = False) -> None:
        """Wait for a slot, and then charge `cost`. An urgent request passes its tenant's others."""
        if self._free:
            self._take_slot(tenant)
            return
        turn = self._enqueue(tenant, cost, urgent)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # It got its slot just before it was cancelled.
                self.release(tenant)
            elif turn in self._waiting.get(tenant, ()):
                self._dequeue(tenant, turn)
            raise

    def charge(self, tenant: str, cost: float) -> None:
        if self._waiting:
            self._served[tenant] = self._served.get(tenant, 0) + cost

    def release(self, tenant: str) -> None:
        """Give a slot back, which starts the next request that waits."""
        self.running[tenant] -= 1
        self._free += 1
        while self._free and self._waiting:
            chosen = min(self._waiting, key=lambda name: (self._served[name], self.running[name]))
            turn = next(iter(self._waiting[chosen]))
            cost = self._dequeue(chosen, turn)
            if not turn.cancelled():
                self._take_slot(chosen)
                self.charge(chosen, cost)
                turn.set_result(None)

    def _take_slot(self, tenant: str) -> None:
        self._free -= 1
        self.running[tenant] += 1

    def _enqueue(self, tenant: str, cost: float, urgent: bool) -> _Turn:
        if tenant not in self._waiting:  # It starts level with those that already wait.
            least_served = min((self._served[other] for other in self._waiting), default=0)
            self._served[tenant] = max(self._served.get(tenant, 0), least_served)
        turn = asyncio.get_running_loop().create_future()
        if urgent:
            self._waiting[tenant] = {turn: cost} | self._waiting.get(tenant, {})
        else:
            self._waiting.setdefault(tenant, {})[turn] = cost
        return turn

    def _dequeue(self, tenant: str, turn: _Turn) -> float:
        """Take a request out of the queue, and return its cost."""
        cost = self._waiting[tenant].pop(turn)
        if not self._waiting[tenant]:
            del self._waiting[tenant]
        if not self._waiting:
            self._served.clear()
        return cost
