"""The router's Prometheus metrics. Every label value comes from the configuration, never from a client."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from callgate_router.tenants.usage_log import UsageRecord

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_LABELS = ("model", "tenant")


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.requests = self._counter("requests", "Requests that ended.", "outcome")
        self.running = self.gauge("open_requests", "Requests in flight.", *_LABELS)
        self.prompt = self._counter("prompt_tokens", "Prompt tokens, cached or not.")
        self.cached = self._counter("cached_tokens", "Prompt tokens found in a cache.")
        self.output = self._counter("output_tokens", "Generated tokens.")
        self.retries = self._counter("retries", "Generations that went on after their engine was lost.")
        self.first_token = self._seconds(
            "time_to_first_token", "From a request's prompt being ready to its first token."
        )
        self.queue_wait = self._seconds("queue_wait", "From a request's prompt being ready to an engine starting it.")

    def count(self, record: UsageRecord) -> None:
        labels = (record.model, record.tenant)
        self.requests.labels(*labels, record.outcome).inc()
        self.prompt.labels(*labels).inc(record.prompt_tokens)
        self.cached.labels(*labels).inc(record.cached_tokens)
        self.output.labels(*labels).inc(record.output_tokens)

    def gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"callgate_{name}", meaning, labels, registry=self.registry)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"callgate_{name}", meaning, (*_LABELS, *labels), registry=self.registry)

    def _seconds(self, name: str, meaning: str) -> Histogram:
        return Histogram(f"callgate_{name}_seconds", meaning, _LABELS, buckets=_SECONDS, registry=self.registry)
