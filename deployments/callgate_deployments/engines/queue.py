"""The queue in front of an engine."""

import asyncio

from callgate_deployments.engines import LocalEngine
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import ADMITTED, Emit, Generation
from callgate_router.errors import unavailable


class QueuedEngine:
    """Admits a generation at once, and runs it when one of `max_running_requests` slots is free."""

    def __init__(self, engine: LocalEngine, config: ModelConfig) -> None:
        self._engine = engine
        self._slots = asyncio.Semaphore(config.max_running_requests)
        self._timeout = config.queue_timeout_s

    async def ready(self) -> None:
        await self._engine.check_health()

    async def generate(self, generation: Generation, emit: Emit) -> None:
        await self._engine.check(generation)
        emit(ADMITTED)
        try:
            async with asyncio.timeout(self._timeout):
                await self._slots.acquire()
        except TimeoutError:
            raise unavailable(f"The request waited {self._timeout:g} s for the engine, which is full.") from None
        try:
            await self._engine.generate(generation, emit)
        finally:
            self._slots.release()
