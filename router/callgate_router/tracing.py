"""An OpenTelemetry span for each request, written when it has ended. Like a usage record, it has no text."""

import time

from callgate_router.errors import ConfigError
from callgate_router.tenants.usage_log import UsageRecord


class Tracer:
    def __init__(self, endpoint: str) -> None:
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        except ImportError:
            raise ConfigError("otlp_endpoint needs OpenTelemetry: install Callgate with its `otel` extra") from None
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider = TracerProvider(resource=Resource.create({"service.name": "callgate"}))
        url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url)))
        self._tracer = provider.get_tracer("callgate")

    def add(self, record: UsageRecord, traceparent: str | None, moments: dict[str, float]) -> None:
        """`moments` are times of `time.monotonic`, of which the first is the start."""
        from opentelemetry.trace import SpanKind, StatusCode
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        offset = time.time() - time.monotonic()
        (_, start), *events = ((name, int((moment + offset) * 1e9)) for name, moment in moments.items())
        attributes: dict[str, str | int] = {
            "gen_ai.request.model": record.model,
            "gen_ai.usage.input_tokens": record.prompt_tokens,
            "gen_ai.usage.output_tokens": record.output_tokens,
            "callgate.cached_tokens": record.cached_tokens,
            "callgate.request_id": record.id,
            "callgate.tenant": record.tenant,
            "callgate.status": record.status,
        }
        parent = TraceContextTextMapPropagator().extract({"traceparent": traceparent or ""})
        span = self._tracer.start_span("generate", parent, SpanKind.SERVER, attributes, start_time=start)
        for name, moment in events:
            span.add_event(name, timestamp=moment)
        if record.outcome == "failed":
            span.set_status(StatusCode.ERROR)
        span.end()
