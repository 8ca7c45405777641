"""One engine replica's Prometheus metrics. They are read when they are scraped."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from callgate_deployments.engines import LocalEngine
from callgate_deployments.engines.queue import QueuedEngine


def engine_metrics(model: str, queue: QueuedEngine, engine: LocalEngine) -> CollectorRegistry:
    class Readings(Collector):
        def collect(self) -> Iterator[Metric]:
            for kind, name, meaning, value in (
                (GaugeMetricFamily, "replicas", "1 for each replica.", 1),
                (GaugeMetricFamily, "running_requests", "Requests that have a slot.", queue.slots.running.total()),
                (GaugeMetricFamily, "waiting_requests", "Requests in the fair queue.", queue.slots.waiting()),
                (GaugeMetricFamily, "kv_cache_usage_ratio", "The share of vLLM's KV cache.", engine.kv_cache_usage),
                (CounterMetricFamily, "prompt_tokens", "Tokens of the prompts that were read.", queue.prompt_tokens),
                (CounterMetricFamily, "prefix_hit_tokens", "Those found in the prefix cache.", queue.cached_tokens),
            ):
                family = kind(f"callgate_engine_{name}", meaning, labels=["model"])
                family.add_metric([model], value)
                yield family

    registry = CollectorRegistry()
    registry.register(Readings())
    return registry
