"""One engine replica's Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from callgate_deployments.engines.interface import LocalEngine
from callgate_deployments.engines.queue import QueuedEngine


def engine_metrics(
    model: str, queue: QueuedEngine, engine: LocalEngine, is_prefiller: bool = False
) -> CollectorRegistry:
    registry = CollectorRegistry()
    labels = {"model": model, "role": "prefill"} if is_prefiller else {"model": model}
    registry.register(_EngineCollector(labels, queue, engine))
    return registry


class _EngineCollector(Collector):
    """Reads the values when they are scraped, so that they cost nothing for a token."""

    def __init__(self, labels: dict[str, str], queue: QueuedEngine, engine: LocalEngine) -> None:
        self._labels = labels
        self._queue = queue
        self._engine = engine

    def collect(self) -> Iterator[Metric]:
        queue = self._queue
        waiting = queue.waiting
        admission = queue.admission
        gauges = (
            ("replicas", "1 for each replica.", 1),
            ("running_requests", "Requests that have a slot.", queue.slots.running.total()),
            ("waiting_requests", "Requests in the fair queue.", waiting),
            ("kv_cache_usage_ratio", "The share of vLLM's KV cache.", self._engine.kv_cache_usage),
            ("loaded_adapters", "LoRA adapters in memory.", len(self._engine.loaded_adapters)),
            (
                "queued_tokens",
                "Prompt tokens still to be computed.",
                admission.ledger.queued_tokens,
            ),
            (
                "cache_fill_ratio",
                "The share of the cache that live sessions need.",
                admission.cache_fill,
            ),
            (
                "sessions_on_hold",
                "New sessions that wait for room in the cache.",
                admission.ledger.sessions_on_hold,
            ),
        )
        counters = (
            ("prompt_tokens", "Tokens of the prompts that were read.", queue.prompt_tokens),
            ("prefix_hit_tokens", "Those found in the prefix cache.", queue.cached_tokens),
        )
        for family_class, rows in ((GaugeMetricFamily, gauges), (CounterMetricFamily, counters)):
            for name, meaning, value in rows:
                family = family_class(f"callgate_engine_{name}", meaning, labels=list(self._labels))
                family.add_metric(list(self._labels.values()), value)
                yield family
        yield from self._engine.metrics(waiting)
