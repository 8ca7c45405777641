"""The queue in front of an engine, where the requests of all routers meet."""

import asyncio
import time

from callgate_deployments.engines import LocalEngine
from callgate_deployments.engines.fairness import FairSlots
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import ADMITTED, Emit, Generation, Output
from callgate_router.errors import EngineGone, EngineLost, RequestError, queue_is_full, unavailable


class QueuedEngine:
    """Admits a generation at once, and runs it when it is its turn for one of `max_running_requests` slots."""

    def __init__(self, engine: LocalEngine, config: ModelConfig, name: str = "local") -> None:
        self.slots = FairSlots(config.max_running_requests)
        self.name = name
        self.prompt_tokens = self.cached_tokens = 0
        self._engine = engine
        self._config = config
        self._started = Output([], started_on=name)
        self._progress = time.monotonic()
        self._stalled = False
        self._work: set[asyncio.Timeout] = set()

    async def ready(self) -> None:
        """Raises if the engine is dead, or has had work for too long with no token. Its requests then fail."""
        idle_s = time.monotonic() - self._progress
        if self.slots.running.total() and idle_s > self._config.stall_timeout_s and not self._stalled:
            self._stalled = True
            for deadline in self._work:
                if not deadline.expired():
                    deadline.reschedule(0)
        if self._stalled:
            raise RuntimeError(f"The engine gave no token for {self._config.stall_timeout_s:g} s.")
        await self._engine.check_health()

    async def generate(self, generation: Generation, emit: Emit) -> None:
        await self._engine.check(generation)
        if self._stalled:
            raise unavailable("The engine has hung and is being replaced.", EngineGone)
        has_room = not self.slots.is_full or self.slots.waiting(generation.tenant) < self._config.max_waiting_requests
        if not (has_room or generation.resumed):  # A client already has half of a resumed reply.
            raise queue_is_full()
        emit(ADMITTED)
        try:
            async with asyncio.timeout(self._config.queue_timeout_s) as deadline:
                self._work.add(deadline)
                await self._run(generation, emit, deadline)
        except TimeoutError:
            raise self._expiry() from None
        finally:
            self._work.discard(deadline)

    async def _run(self, generation: Generation, emit: Emit, deadline: asyncio.Timeout) -> None:
        slots, tenant, weight = self.slots, generation.tenant, generation.weight
        first = True

        def counted(output: Output) -> None:
            nonlocal first
            self._progress = time.monotonic()
            if first:
                first = False
                self.prompt_tokens += len(generation.prompt)
                self.cached_tokens += output.cached_tokens
                slots.charge(tenant, -output.cached_tokens / weight)
            slots.charge(tenant, len(output.tokens) / weight)
            emit(output)

        if not slots.running.total():
            self._progress = time.monotonic()
        await slots.acquire(tenant, len(generation.prompt) / weight, urgent=bool(generation.resumed))
        try:
            if self._stalled or deadline.expired():
                raise TimeoutError
            deadline.reschedule(None)
            emit(self._started)
            await self._engine.generate(generation, counted)
        finally:
            slots.release(tenant)

    def _expiry(self) -> RequestError:
        if self._stalled:
            return unavailable("The engine hung.", EngineLost)
        return unavailable(f"The request waited {self._config.queue_timeout_s:g} s for the engine, which is full.")
