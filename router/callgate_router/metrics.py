"""The router's Prometheus metrics. Every label value comes from the configuration, never from a client."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, disable_created_metrics
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from callgate_router.errors import RequestError
from callgate_router.replies.calls import CallOutcome
from callgate_router.tenants.usage_log import Outcome

_SECONDS = (0.005, 0.01, 0.015, 0.025, 0.035, 0.05, 0.075, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_LABELS = ("model", "tenant")


class Times:
    """One series of a histogram. prometheus-client's own takes two locks, which is too much for every token."""

    def __init__(self) -> None:
        self.counts = [0] * (len(_SECONDS) + 1)
        self.sum = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(_SECONDS, seconds)] += 1
        self.sum += seconds


class _Histogram(Collector):
    def __init__(self, name: str, meaning: str, registry: CollectorRegistry) -> None:
        self.series: dict[tuple[str, str], Times] = {}
        self._name = f"callgate_{name}_seconds"
        self._meaning = meaning
        registry.register(self)

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._meaning, labels=_LABELS)
        bounds = [*(str(float(bound)) for bound in _SECONDS), "+Inf"]
        for labels, times in list(self.series.items()):
            family.add_metric(labels, list(zip(bounds, accumulate(times.counts), strict=True)), times.sum)
        yield family


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        self.requests = self._counter("requests", "Requests that ended.", "outcome")
        self.calls = self._counter("tool_calls", "Calls that models made.", "outcome")
        self.running = self.gauge("open_requests", "Requests in flight.", *_LABELS)
        self.prompt = self._counter("prompt_tokens", "Prompt tokens, cached or not.")
        self.cached = self._counter("cached_tokens", "Prompt tokens found in a cache.")
        self.output = self._counter("output_tokens", "Generated tokens.")
        self.resumed = self._counter("resumed_streams", "Generations that went on after their engine was lost.")
        self.first_token = _Histogram("time_to_first_token", "From a prompt being ready to its first token.", registry)
        self.between_tokens = _Histogram("time_between_tokens", "From one step of a generation to the next.", registry)
        self.queue_wait = _Histogram("queue_wait", "From a prompt being ready to an engine starting it.", registry)
        self._refusals = self._counter("refusals", "Requests that got an error status.", "reason")
        self._series: dict[tuple[str, str], Series] = {}

    def of(self, model: str, tenant: str) -> "Series":
        if (model, tenant) not in self._series:
            self._series[model, tenant] = Series(self, (model, tenant))
        return self._series[model, tenant]

    def refused(self, tenant: str, error: RequestError) -> None:
        """Codes are constants of the source."""
        self._refusals.labels(error.model, tenant, error.code or f"status_{error.status}").inc()

    def gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"callgate_{name}", meaning, labels, registry=self.registry)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"callgate_{name}", meaning, (*_LABELS, *labels), registry=self.registry)


class Series:
    """Those of one model and tenant. All start at 0, since Prometheus would not see a first increase otherwise."""

    def __init__(self, metrics: Metrics, labels: tuple[str, str]) -> None:
        self.requests = {outcome: metrics.requests.labels(*labels, outcome) for outcome in get_args(Outcome)}
        self.calls = {outcome: metrics.calls.labels(*labels, outcome) for outcome in get_args(CallOutcome)}
        self.running = metrics.running.labels(*labels)
        self.prompt = metrics.prompt.labels(*labels)
        self.cached = metrics.cached.labels(*labels)
        self.output = metrics.output.labels(*labels)
        self.resumed = metrics.resumed.labels(*labels)
        self.first_token = metrics.first_token.series[labels] = Times()
        self.between_tokens = metrics.between_tokens.series[labels] = Times()
        self.queue_wait = metrics.queue_wait.series[labels] = Times()
