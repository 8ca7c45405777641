"""One replica of a model's engine deployment."""

import gc
import logging

from ray import serve

from callgate_deployments.autoscaling import OPEN_REQUESTS
from callgate_deployments.channel.engine_end import RouterLink
from callgate_deployments.channel.messages import Invitation
from callgate_deployments.engines import engine_class
from callgate_deployments.engines.metrics import engine_metrics
from callgate_deployments.engines.queue import QueuedEngine
from callgate_deployments.metrics_port import serve_metrics
from callgate_deployments.node_metrics import serve_all_engines
from callgate_router.checkpoint import Checkpoint
from callgate_router.config.schema import Config, ModelConfig
from callgate_router.fleet import ReplicaLoad
from callgate_router.logs import log_as_json

logger = logging.getLogger(__name__)


class EngineReplica:
    async def __init__(self, config: ModelConfig, cluster: Config) -> None:  # type: ignore[misc]
        log_as_json(cluster.json_log)
        kind = engine_class(config)
        kind.check_config(config)
        self._engine = kind(Checkpoint(config))
        self._queue = QueuedEngine(self._engine, config, serve.get_replica_context().replica_id.unique_id)
        self._links: set[RouterLink] = set()
        self._beat_s = min(1, config.stall_timeout_s / 4)
        self._reported_tokens = 0
        serve_metrics(engine_metrics(config.name, self._queue, self._engine), cluster.metrics_port)
        if cluster.engines_metrics_port:
            serve_all_engines(cluster.engines_metrics_port, cluster.metrics_port)
        gc.freeze()  # As in a router.

    async def link(self, name: str, invitation: Invitation) -> None:
        """Work for a router until it cancels this call or is gone. Serve drains a replica by waiting for its calls."""
        if name != self._queue.name:
            return
        self._links.add(link := RouterLink(invitation, self._queue, self._open_requests))
        try:
            if not await link.serve(self._beat_s):
                logger.error("Cannot reach the router's token socket at %s.", invitation.endpoint)
        finally:
            self._links.remove(link)

    async def load(self) -> ReplicaLoad:
        slots = self._queue.slots
        return ReplicaLoad(self._queue.name, slots.running.total(), slots.waiting(), self._engine.kv_cache_usage)

    async def record_autoscaling_stats(self) -> dict[str, float]:
        """Requests that came and went between two samples must keep the last replica too."""
        before, self._reported_tokens = self._reported_tokens, self._queue.prompt_tokens
        return {OPEN_REQUESTS: self._open_requests() or int(before != self._reported_tokens)}

    async def check_health(self) -> None:
        await self._queue.ready()

    def _open_requests(self) -> int:
        return sum(len(link.tasks) for link in self._links)

    def __del__(self) -> None:
        if hasattr(self, "_engine"):  # Not if loading failed.
            self._engine.close()
