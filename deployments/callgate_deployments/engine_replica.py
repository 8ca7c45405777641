"""One replica of a model's engine deployment."""

import asyncio
import logging
from functools import partial

from prometheus_client import CollectorRegistry, Gauge
from ray import serve

from callgate_deployments.channel import Address, Link, decode_call
from callgate_deployments.engines import engine_class
from callgate_deployments.engines.queue import QueuedEngine
from callgate_deployments.metrics_port import serve_metrics
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import ADMITTED
from callgate_router.errors import EngineGone, RequestError, unavailable

logger = logging.getLogger(__name__)


class EngineReplica:
    async def __init__(self, config: ModelConfig, metrics_port: int) -> None:  # type: ignore[misc]
        kind = engine_class(config)
        kind.check_config(config)
        self._engine = kind(Checkpoint(config))
        self._queue = QueuedEngine(self._engine, config, serve.get_replica_context().replica_id.unique_id)
        self._links: dict[Address, Link] = {}
        self._beating = asyncio.create_task(self._show_life(config.stall_timeout_s / 4))
        serve_metrics(self._metrics(config.name), metrics_port)

    async def ready(self) -> None:
        await self._queue.ready()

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

    def _metrics(self, model: str) -> CollectorRegistry:
        registry, slots = CollectorRegistry(), self._queue.slots
        for state, count in (("running", slots.running.total), ("waiting", slots.waiting)):
            gauge = Gauge(
                f"callgate_engine_{state}_requests", f"Requests that are {state}.", ["model"], registry=registry
            )
            gauge.labels(model).set_function(count)
        return registry

    def __del__(self) -> None:
        if hasattr(self, "_engine"):  # Not if loading failed.
            self._engine.close()
