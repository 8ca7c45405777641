"""One replica of a model's engine deployment."""

import asyncio
import logging
import os
from types import SimpleNamespace

import ray
from prometheus_client import Metric
from ray import serve

from callgate_deployments.channel.engine_end import AllLinks, RouterLink
from callgate_deployments.channel.protocol import LinkAddress
from callgate_deployments.engines.interface import LocalEngine
from callgate_deployments.engines.queue import QueuedEngine
from callgate_deployments.engines.selection import engine_class
from callgate_deployments.engines.vllm_connectors import open_side_channel
from callgate_deployments.metrics.engine_metrics import engine_metrics
from callgate_deployments.metrics.families import labelled
from callgate_deployments.metrics.node_port import serve_all_engines
from callgate_deployments.metrics.replica_port import serve_metrics
from callgate_deployments.serve.autoscaling import (
    CACHE_FILL,
    FIRST_TOKEN_S,
    LIVE_TOKENS,
    OPEN_REQUESTS,
    QUEUED_TOKENS,
)
from callgate_deployments.serve.engine_deployment import VERSION
from callgate_deployments.serve.engine_logs import relayed_output
from callgate_deployments.serve.garbage import collect_rarely
from callgate_deployments.serve.shared_gpus import turn_to_load
from callgate_router.accounting.logs import log_as_json
from callgate_router.config.schema import ClusterConfig, ModelConfig
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.tokenizers.without_torch import hide_torch_from_transformers
from callgate_router.service.status import ReplicaLoad

logger = logging.getLogger(__name__)


class EngineReplica:
    """The class that Serve runs for each replica of a model.

    `link`, `load` and `library_metrics` take the name of the replica that the caller wants. If
    that one is gone, Serve gives the call to another, which then does nothing.
    """

    async def __init__(  # type: ignore[misc]
        self, config: ModelConfig, version: str, cluster: ClusterConfig, is_prefiller: bool = False
    ) -> None:
        """`version` is that of the configuration as written, before anything was filled in."""
        log_as_json(cluster.json_log)
        # vLLM's engine core is a new process. Without this it may start a second Ray.
        os.environ["RAY_ADDRESS"] = ray.get_runtime_context().gcs_address
        self._version = version
        self._is_prefiller = is_prefiller
        host = ray.util.get_node_ip_address()
        if config.prefill:
            open_side_channel(host, config.data_parallel_size)
        self._engine = _load_engine(config, is_prefiller)
        self._name: str = serve.get_replica_context().replica_id.unique_id
        self._queue = QueuedEngine(self._engine, config, self._name)
        self._all_links = AllLinks()
        self._heartbeat_s = min(1, config.stall_timeout_s / 4)
        self._prompt_tokens_at_last_report = 0

        registry = engine_metrics(config.name, self._queue, self._engine, is_prefiller)
        serve_metrics(registry, host, cluster.metrics_port)
        if cluster.engines_metrics_port:
            serve_all_engines(host, cluster.engines_metrics_port, cluster.metrics_port)
        collect_rarely()

    async def link(self, name: str, address: SimpleNamespace) -> None:
        """Work for one router until it cancels this call or is gone.

        Serve drains a replica by waiting for its calls, so this one protects the router's streams.
        `address` has the fields of a `LinkAddress`.
        """
        if name != self._name:
            return
        link = RouterLink(
            address=LinkAddress(address.endpoint, address.key, address.link),
            engine=self._queue,
            info=self._engine.info,
            all_links=self._all_links,
            loaded_adapters=lambda: self._engine.loaded_adapters,
            news=self._queue.admission.news,
        )
        if not await link.serve(self._heartbeat_s):
            logger.error("Cannot reach the router's token socket at %s.", address.endpoint)

    async def load(self, name: str) -> ReplicaLoad | None:
        if name != self._name:
            return None
        return ReplicaLoad(
            name=name,
            running=self._queue.slots.running.total(),
            waiting=self._queue.waiting,
            kv_cache_usage=self._engine.kv_cache_usage,
            version=self._version,
            is_prefiller=self._is_prefiller,
            queued_tokens=self._queue.admission.ledger.queued_tokens,
        )

    async def library_metrics(self, name: str) -> list[Metric] | None:
        """The metrics of the engine's library, labelled with this replica, for a router to show."""
        if name != self._name:
            return None
        families = await asyncio.to_thread(self._engine.metrics, self._queue.waiting)
        return [labelled(family, replica=name) for family in families]

    async def record_replica_metadata(self) -> dict[str, str]:
        """Serve passes this on to the routers, with the replica's name."""
        return {VERSION: self._version}

    async def record_autoscaling_stats(self) -> dict[str, float]:
        """Report the load to Serve.

        Requests that came and went since the last report count as one, so that a model in light
        use is not scaled to zero. So does a batch, which keeps a replica but adds none.
        """
        was_used = self._queue.prompt_tokens != self._prompt_tokens_at_last_report
        self._prompt_tokens_at_last_report = self._queue.prompt_tokens
        is_in_use = was_used or self._queue.slots.running.total()
        admission = self._queue.admission
        load = admission.ledger.current_load()
        return {
            OPEN_REQUESTS: max(self._all_links.open_requests, 1 if is_in_use else 0),
            QUEUED_TOKENS: load.queued + admission.ledger.tokens_on_hold,
            FIRST_TOKEN_S: admission.first_token_s,
            CACHE_FILL: admission.cache_fill,
            LIVE_TOKENS: load.live + load.open,
        }

    async def check_health(self) -> None:
        await self._queue.check_health()

    def __del__(self) -> None:
        if hasattr(self, "_engine"):  # It has none if loading failed.
            self._engine.close()


def _load_engine(config: ModelConfig, is_prefiller: bool) -> LocalEngine:
    if config.engine == "replay":
        hide_torch_from_transformers()
    try:
        with relayed_output():
            chosen_class = engine_class(config)
            chosen_class.check_config(config)
            checkpoint = Checkpoint(config)
            with turn_to_load(config):
                return chosen_class(checkpoint, is_prefiller)
    except Exception as error:
        # Serve would tell only its controller, and not the pod's log.
        logger.error("%s cannot be loaded: %s", config.name, error)
        raise
