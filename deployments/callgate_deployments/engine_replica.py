"""One replica of a model's engine deployment."""

import asyncio
import logging
from functools import partial

from callgate_deployments.channel import Address, Link, decode_call
from callgate_deployments.engines import engine_class
from callgate_deployments.engines.queue import QueuedEngine
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.schema import ModelConfig
from callgate_router.errors import RequestError, unavailable

logger = logging.getLogger(__name__)


class EngineReplica:
    async def __init__(self, config: ModelConfig) -> None:  # type: ignore[misc]
        kind = engine_class(config)
        kind.check_config(config)
        self._engine = kind(Checkpoint(config))
        self._queue = QueuedEngine(self._engine, config)
        self._links: dict[Address, Link] = {}

    async def ready(self) -> None:
        await self._queue.ready()

    async def generate(self, message: bytes) -> RequestError | None:
        """One call lasts as long as its generation, which is how Serve counts, drains and cancels it.

        Tokens go back over the link. An error is returned, since Serve would log a raised one as a fault.
        """
        address, generation = decode_call(message)
        link = self._links.get(address)
        if not link or link.broken:
            link = self._links[address] = Link(address)
        await asyncio.shield(link.connecting)
        if link.broken:
            logger.error("Cannot reach the router's token socket at %s.", address.endpoint)
            return unavailable("The engine cannot reach the router.")
        task = asyncio.current_task()
        assert task
        link.streams.add(task)
        try:
            await self._queue.generate(generation, partial(link.emit, generation.id))
        except RequestError as error:
            return error
        finally:
            link.streams.remove(task)
        return None

    async def check_health(self) -> None:
        for link in self._links.values():
            link.check()
        self._links = {address: link for address, link in self._links.items() if not link.broken}
        await self._engine.check_health()

    def __del__(self) -> None:
        if hasattr(self, "_engine"):  # Not if loading failed.
            self._engine.close()
