"""The export of an OpenTelemetry span for each request.

OpenTelemetry is an optional dependency, so it is imported only where it is used.
"""

import time
from collections.abc import Mapping

from callgate_router.core.errors import ConfigError
from callgate_router.core.usage_record import UsageRecord

_TRACES_PATH = "/v1/traces"


class Tracer:
    """An exporter of spans to an OTLP collector, over HTTP.

    A request's span is made only when the request has ended, from its usage record. Like that
    record, it has no text of the prompt or the reply.
    """

    def __init__(self, endpoint: str) -> None:
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        except ImportError:
            message = "otlp_endpoint needs OpenTelemetry: install Callgate with its `otel` extra"
            raise ConfigError(message) from None
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider = TracerProvider(resource=Resource.create({"service.name": "callgate"}))
        url = endpoint.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url)))
        self._tracer = provider.get_tracer("callgate")

    def add_span(
        self,
        record: UsageRecord,
        *,
        traceparent: str | None,
        started_at: float,
        events: Mapping[str, float],
    ) -> None:
        """Export the span of a request that has just ended, within the client's trace, if any.

        `started_at` and the values of `events` are times of `time.monotonic`.
        """
        from opentelemetry.trace import SpanKind, StatusCode
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        clock_offset_s = time.time() - time.monotonic()

        def unix_time_ns(monotonic_s: float) -> int:
            return int((monotonic_s + clock_offset_s) * 1e9)

        parent = TraceContextTextMapPropagator().extract({"traceparent": traceparent or ""})
        span = self._tracer.start_span(
            "generate",
            context=parent,
            kind=SpanKind.SERVER,
            attributes=_span_attributes(record),
            start_time=unix_time_ns(started_at),
        )
        for name, happened_at in events.items():
            span.add_event(name, timestamp=unix_time_ns(happened_at))
        if record.outcome == "failed":
            span.set_status(StatusCode.ERROR)
        span.end()


def _span_attributes(record: UsageRecord) -> dict[str, str | int]:
    return {
        "gen_ai.request.model": record.route or record.model,
        "gen_ai.response.model": record.model,
        "gen_ai.usage.input_tokens": record.prompt_tokens,
        "gen_ai.usage.output_tokens": record.output_tokens,
        "callgate.cached_tokens": record.cached_tokens,
        "callgate.request_id": record.id,
        "callgate.tenant": record.tenant,
        "callgate.status": record.status,
    }
