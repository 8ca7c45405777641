"""Sending a tenant's inputs to the engines a few at a time."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import queue_is_full

_MAX_SENT = 1024
_MIN_HELD = 4096


class InputWindow:
    """One router's inputs to embed or score. Each takes a place in a replica's queue.

    Sent all at once, those of three large requests would fill the tenant's queue. So most wait
    here, and leave room in that queue for other routers.
    """

    def __init__(self, config: ModelConfig) -> None:
        max_sent = max(1, min(_MAX_SENT, config.max_waiting_requests // 4))
        self._max_held = max(_MIN_HELD, 16 * config.max_waiting_requests)
        self._held = Counter[str]()  # By tenant: those that wait, and those that have been sent.
        self._places = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(max_sent))

    def check_room(self, tenant: str, inputs: int) -> None:
        if self._held[tenant] + inputs > self._max_held:
            raise queue_is_full()

    @asynccontextmanager
    async def place(self, tenant: str) -> AsyncIterator[None]:
        """Wait until one more of the tenant's inputs may be with the engines."""
        self._held[tenant] += 1
        try:
            async with self._places[tenant]:
                yield
        finally:
            self._held[tenant] -= 1
