"""The router's Prometheus metrics.

Every label value comes from the configuration or from the source code. None comes from a client,
so no client can add series.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Metric, disable_created_metrics

from callgate_router.accounting.histogram import DurationHistogram
from callgate_router.core.cache_miss import MissReason
from callgate_router.core.errors import RequestError
from callgate_router.core.events import CallOutcome, HistoryOutcome
from callgate_router.core.usage_record import RequestOutcome

FallbackReason = Literal["no_replica", "queue_full", "context_length"]


class RequestLabels(NamedTuple):
    """The labels of every metric about requests. One that does not apply is empty."""

    model: str = ""
    tenant: str = ""
    route: str = ""


_REQUEST_LABELS = RequestLabels._fields


class _Registry(CollectorRegistry):
    """A registry that shows the label `route` only for requests that used one."""

    def collect(self) -> Iterator[Metric]:
        for family in super().collect():
            for sample in family.samples:
                if sample.labels.get("route") == "":
                    del sample.labels["route"]
            yield family


class Metrics:
    """The metrics of one router, in a registry of their own."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = _Registry()
        self.requests = self._add_counter("requests", "Requests that ended.", "outcome")
        self.tool_calls = self._add_counter("tool_calls", "Calls that models made.", "outcome")
        self.open_requests = self.add_gauge(
            "open_requests", "Requests in flight.", *_REQUEST_LABELS
        )
        self.prompt_tokens = self._add_counter("prompt_tokens", "Prompt tokens, cached or not.")
        self.cached_tokens = self._add_counter("cached_tokens", "Prompt tokens found in a cache.")
        self.cache_misses = self._add_counter(
            "cache_misses", "Turns that did not find the turn before in a cache.", "reason"
        )
        self.cache_missed_tokens = self._add_counter(
            "cache_missed_tokens", "Tokens that were computed again for those.", "reason"
        )
        self.histories = self._add_counter(
            "histories", "Requests with exact_history, by how their prompt was built.", "outcome"
        )
        self.output_tokens = self._add_counter("output_tokens", "Generated tokens.")
        self.images = self._add_counter("images", "Images in prompts, new or seen before.")
        self.pooled_inputs = self._add_counter("pooled_inputs", "Inputs embedded or scored.")
        self.resumed_streams = self._add_counter(
            "resumed_streams", "Generations that went on after their engine was lost."
        )
        self.preemptions = self._add_counter(
            "preemptions", "Times that a batch's generation gave its slot to another request."
        )
        self.relaxed_grammars = self._add_counter(
            "relaxed_grammars", "Requests whose schemas cost too much to enforce in full."
        )
        self.time_to_first_token = self._add_histogram(
            "time_to_first_token", "From a prompt being ready to its first token."
        )
        self.time_between_tokens = self._add_histogram(
            "time_between_tokens", "From one step of a generation to the next."
        )
        self.queue_wait = self._add_histogram(
            "queue_wait", "From a prompt being ready to an engine starting it."
        )
        self._refusals = self._add_counter(
            "refusals", "Requests that got an error status.", "reason"
        )
        self.fallbacks = self._add_counter(
            "fallbacks", "Requests that a route's target passed to a fallback.", "reason"
        )
        self._series: dict[RequestLabels, RequestSeries] = {}

    def series_for(self, labels: RequestLabels) -> "RequestSeries":
        if labels not in self._series:
            self._series[labels] = RequestSeries(self, labels)
        return self._series[labels]

    def count_refusal(self, labels: RequestLabels, error: RequestError) -> None:
        # An error's code is always a constant in the source, so it is safe as a label.
        reason = error.code or f"status_{error.status}"
        self._refusals.labels(*labels, reason).inc()

    def add_gauge(self, name: str, description: str, *labels: str) -> Gauge:
        return Gauge(f"callgate_{name}", description, labels, registry=self.registry)

    def _add_counter(self, name: str, description: str, *extra_labels: str) -> Counter:
        labels = (*_REQUEST_LABELS, *extra_labels)
        return Counter(f"callgate_{name}", description, labels, registry=self.registry)

    def _add_histogram(self, name: str, description: str) -> DurationHistogram:
        histogram = DurationHistogram(f"callgate_{name}_seconds", description, _REQUEST_LABELS)
        self.registry.register(histogram)
        return histogram


class RequestSeries:
    """The series that record the requests of one tenant to one model, by one route or none.

    They are all created together, at 0. Prometheus would miss the first increase of a series that
    appeared only with that increase.
    """

    def __init__(self, metrics: Metrics, labels: RequestLabels) -> None:
        self.requests = {
            outcome: metrics.requests.labels(*labels, outcome)
            for outcome in get_args(RequestOutcome)
        }
        self.tool_calls = {
            outcome: metrics.tool_calls.labels(*labels, outcome)
            for outcome in get_args(CallOutcome)
        }
        self.fallbacks = {
            reason: metrics.fallbacks.labels(*labels, reason)
            for reason in (get_args(FallbackReason) if labels.route else ())
        }
        self.cache_misses = {
            reason: metrics.cache_misses.labels(*labels, reason) for reason in get_args(MissReason)
        }
        self.cache_missed_tokens = {
            reason: metrics.cache_missed_tokens.labels(*labels, reason)
            for reason in get_args(MissReason)
        }
        self.histories = {
            outcome: metrics.histories.labels(*labels, outcome)
            for outcome in get_args(HistoryOutcome)
        }
        self.open_requests = metrics.open_requests.labels(*labels)
        self.prompt_tokens = metrics.prompt_tokens.labels(*labels)
        self.cached_tokens = metrics.cached_tokens.labels(*labels)
        self.output_tokens = metrics.output_tokens.labels(*labels)
        self.images = metrics.images.labels(*labels)
        self.pooled_inputs = metrics.pooled_inputs.labels(*labels)
        self.resumed_streams = metrics.resumed_streams.labels(*labels)
        self.preemptions = metrics.preemptions.labels(*labels)
        self.relaxed_grammars = metrics.relaxed_grammars.labels(*labels)
        self.time_to_first_token = metrics.time_to_first_token.labels(*labels)
        self.time_between_tokens = metrics.time_between_tokens.labels(*labels)
        self.queue_wait = metrics.queue_wait.labels(*labels)
