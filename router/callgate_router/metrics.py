"""The router's Prometheus metrics. Every label value comes from the configuration, never from a client."""

from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from callgate_router.errors import RequestError
from callgate_router.events import Usage

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("callgate_requests", "Requests that ended.", ["model", "outcome"], registry=registry)
        self.running = Gauge("callgate_open_requests", "Requests in flight.", ["model"], registry=registry)
        self.prompt = Counter("callgate_prompt_tokens", "Prompt tokens, cached or not.", ["model"], registry=registry)
        self.cached = Counter("callgate_cached_tokens", "Prompt tokens found in a cache.", ["model"], registry=registry)
        self.output = Counter("callgate_output_tokens", "Generated tokens.", ["model"], registry=registry)
        self.first_token = Histogram(
            "callgate_time_to_first_token_seconds",
            "From a request's prompt being ready to its first token.",
            ["model"],
            buckets=_SECONDS,
            registry=registry,
        )


class ModelMetrics:
    def __init__(self, metrics: Metrics, model: str) -> None:
        self.running = metrics.running.labels(model)
        self.first_token = metrics.first_token.labels(model)
        self._metrics = metrics
        self._model = model

    def count(self, outcome: Literal["ok", "cancelled", "refused", "failed"]) -> None:
        self._metrics.requests.labels(self._model, outcome).inc()

    def count_error(self, error: RequestError) -> None:
        self.count("refused" if error.status < 500 else "failed")

    def count_usage(self, usage: Usage) -> None:
        self._metrics.prompt.labels(self._model).inc(usage.prompt_tokens)
        self._metrics.cached.labels(self._model).inc(usage.cached_tokens)
        self._metrics.output.labels(self._model).inc(usage.output_tokens)
