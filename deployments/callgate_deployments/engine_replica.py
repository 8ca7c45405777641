"""One replica of a model's engine deployment."""

import asyncio
import logging
from functools import partial

from ray import serve

from callgate_deployments.channel import Address, Link, decode_call
from callgate_deployments.engines import engine_class
from callgate_deployments.engines.metrics import engine_metrics
from callgate_deployments.engines.queue import QueuedEngine
from callgate_deployments.metrics_port import serve_metrics
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import ADMITTED
from callgate_router.errors import EngineGone, RequestError, unavailable
from callgate_router.fleet import ReplicaLoad
from callgate_router.logs import log_as_json

logger = logging.getLogger(__name__)


class EngineReplica:
    async def __init__(self, config: ModelConfig, metrics_port: int, json_log: str | None) -> None:  # type: ignore[misc]
        log_as_json(json_log)
        kind = engine_class(config)
        kind.check_config(config)
        self._engine = kind(Checkpoint(config))
        self._queue = QueuedEngine(self._engine, config, serve.get_replica_context().replica_id.unique_id)
        self._links: dict[Address, Link] = {}
        self._beating = asyncio.create_task(self._show_life(config.stall_timeout_s / 4))
        serve_metrics(engine_metrics(config.name, self._queue, self._engine), metrics_port)

    async def ready(self) -> None:
        await self._queue.ready()

    async def load(self) -> ReplicaLoad:
        slots = self._queue.slots
        return ReplicaLoad(self._queue.name, slots.running.total(), slots.waiting(), self._engine.kv_cache_usage)

    async def generate(self, message: bytes, affinity: bytes) -> RequestError | None:
        """One call lasts as long as its generation, which is how Serve counts, drains and cancels it.

        Tokens go back over the link. An error is returned, since Serve would log a raised one as a fault.
        `affinity` was for choosing this replica.
        """
        address, generation = decode_call(message)
        link = self._links.get(address)
        if not link or link.broken:
            link = self._links[address] = Link(address)
        await asyncio.shield(link.connecting)
        if link.broken:
            logger.error("Cannot reach the router's token socket at %s.", address.endpoint)
            return unavailable("The engine cannot reach the router.", EngineGone)
        task = asyncio.current_task()
        assert task
        link.streams.add(task)
        try:
            await self._queue.generate(generation, partial(link.emit, generation.id))
        except RequestError as error:
            return error
        finally:
            link.streams.remove(task)
            link.admitted.discard(generation.id)
        return None

    async def check_health(self) -> None:
        for link in self._links.values():
            link.check()
        self._links = {address: link for address, link in self._links.items() if not link.broken}
        await self._queue.ready()

    async def _show_life(self, period_s: float) -> None:
        """So that a router can tell a long wait from a replica that is frozen or cut off."""
        while True:
            await asyncio.sleep(period_s)
            for link in self._links.values():
                for id in link.admitted:
                    link.emit(id, ADMITTED)

    def __del__(self) -> None:
        if hasattr(self, "_engine"):  # Not if loading failed.
            self._engine.close()
