"""Sharing an engine's slots between tenants."""

import asyncio
from bisect import insort
from collections import Counter
from dataclasses import dataclass, field
from operator import attrgetter

from callgate_router.core.engine import Generation


@dataclass(eq=False)
class _Turn:
    """A generation that waits. Among its tenant's, the lowest `rank` starts first."""

    tenant: str
    cost: float
    rank: tuple[bool, int]
    has_slot: asyncio.Future[None] = field(default_factory=asyncio.Future)


class _FairQueue:
    """Waiting generations, of which the next is from the tenant that has been served least.

    Service is measured in tokens divided by the tenant's weight. It is counted only while some
    request is waiting. So a tenant cannot save up a share while it is idle, and is not set back for
    having used capacity that nobody else wanted.
    """

    def __init__(self) -> None:
        self.turns: dict[str, list[_Turn]] = {}  # By tenant, in order.
        self._served: dict[str, float] = {}

    def add(self, turn: _Turn) -> None:
        tenant = turn.tenant
        if tenant not in self.turns:  # It starts level with those that already wait.
            least_served = min((self._served[other] for other in self.turns), default=0)
            self._served[tenant] = max(self._served.get(tenant, 0), least_served)
        insort(self.turns.setdefault(tenant, []), turn, key=attrgetter("rank"))

    def remove(self, turn: _Turn) -> None:
        own_turns = self.turns.get(turn.tenant, [])
        if turn in own_turns:
            own_turns.remove(turn)
        if not own_turns:
            self.turns.pop(turn.tenant, None)
        if not self.turns:
            self._served.clear()

    def next_turn(self, running: Counter[str]) -> _Turn:
        return self.turns[min(self.turns, key=lambda name: (self._served[name], running[name]))][0]

    def charge(self, tenant: str, cost: float) -> None:
        if self.turns:
            self._served[tenant] = self._served.get(tenant, 0) + cost


class FairSlots:
    """Gives each free slot to a waiting generation. Those in the background get only the rest.

    A generation's `priority` orders it only among its tenant's own, so it takes no other's share.
    """

    def __init__(self, slots: int) -> None:
        self.running = Counter[str]()  # By tenant.
        # If not, nobody waits, and `charge` need not be called for each token.
        self.is_contended = False
        self._free = slots
        self._interactive = _FairQueue()
        self._background = _FairQueue()

    @property
    def is_full(self) -> bool:
        return not self._free

    def waiting(self, tenant: str | None = None) -> int:
        """How many interactive requests of this tenant wait, or of all tenants."""
        turns = self._interactive.turns
        return sum(map(len, turns.values())) if tenant is None else len(turns.get(tenant, ()))

    async def acquire(self, generation: Generation) -> None:
        """Wait for a slot, and then charge the prompt. One that is resumed passes the others."""
        tenant = generation.tenant
        if self._free:
            self._take_slot(tenant)
            return
        queue = self._queue_of(generation)
        cost = len(generation.prompt) / generation.weight
        turn = _Turn(tenant, cost, rank=(not generation.resumed, generation.priority))
        queue.add(turn)
        self.is_contended = True
        try:
            await turn.has_slot
        except asyncio.CancelledError:
            if turn.has_slot.cancelled():
                queue.remove(turn)
            else:  # It got its slot just before it was cancelled.
                self.release(tenant)
            raise

    def charge(self, generation: Generation, tokens: int) -> None:
        self._queue_of(generation).charge(generation.tenant, tokens / generation.weight)

    def release(self, tenant: str) -> None:
        """Give a slot back, which starts the next request that waits."""
        self.running[tenant] -= 1
        self._free += 1
        for queue in (self._interactive, self._background):
            while self._free and queue.turns:
                turn = queue.next_turn(self.running)
                queue.remove(turn)
                if not turn.has_slot.cancelled():
                    self._take_slot(turn.tenant)
                    queue.charge(turn.tenant, turn.cost)
                    turn.has_slot.set_result(None)
        self.is_contended = bool(self._interactive.turns or self._background.turns)

    def _queue_of(self, generation: Generation) -> _FairQueue:
        return self._background if generation.in_background else self._interactive

    def _take_slot(self, tenant: str) -> None:
        self._free -= 1
        self.running[tenant] += 1
