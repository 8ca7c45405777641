"""What vLLM reports about itself: its Prometheus metrics, and how full its KV cache is."""

from typing import Any

from prometheus_client import REGISTRY, Metric
from prometheus_client.samples import Sample

from callgate_deployments.engines.vllm_internals import StatLoggerBase

_WAITING_METRICS = ("vllm:num_requests_waiting", "vllm:num_requests_waiting_by_reason")


def vllm_metrics(waiting: int) -> list[Metric]:
    """vLLM's own metrics, with the `waiting` requests of the fair queue added to its backlog.

    vLLM is never given more requests than it can run. Without the addition, a scaling rule on
    `vllm:num_requests_waiting` would never fire.
    """
    families = [family for family in REGISTRY.collect() if family.name.startswith("vllm:")]
    for family in families:
        if family.name in _WAITING_METRICS:
            family.samples = [_with_backlog(sample, waiting) for sample in family.samples]
    return families


def _with_backlog(sample: Sample, waiting: int) -> Sample:
    """The backlog is added only to the first rank, so that a sum over ranks counts it once."""
    is_first_rank = sample.labels["engine"] == "0"
    if is_first_rank and sample.labels.get("reason", "capacity") == "capacity":
        return sample._replace(value=sample.value + waiting)
    return sample


class CacheUsage:
    """How full the KV caches of a replica's data-parallel ranks are."""

    def __init__(self) -> None:
        self._ranks: list[_RankStatLogger] = []

    def new_stat_logger(self, vllm_config: Any, engine_index: int) -> "_RankStatLogger":
        """The factory that vLLM calls once for each rank."""
        rank = _RankStatLogger()
        self._ranks.append(rank)
        return rank

    @property
    def mean(self) -> float:
        return sum(rank.usage for rank in self._ranks) / len(self._ranks)


class _RankStatLogger(StatLoggerBase):  # type: ignore[misc]
    def __init__(self) -> None:
        self.usage = 0.0

    def record(self, scheduler_stats: Any, *_: object, **__: object) -> None:
        if scheduler_stats:
            self.usage = scheduler_stats.kv_cache_usage

    def log_engine_initialized(self) -> None:
        """vLLM requires this method."""
