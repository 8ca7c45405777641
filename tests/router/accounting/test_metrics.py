"""What an operator sees of requests: metrics and traces."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import Queue
from typing import get_args

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from callgate_router.core.events import CallOutcome
from tests.support.samples import TOOLS, hermes, user, write_script
from tests.support.servers import router
from tests.support.tenants import access

CALL = hermes("get_weather", city="Paris")
# The model's output, `max_tokens`, and how many calls are counted with each outcome.
CASES = [
    (CALL + hermes("get_time"), 99, {"valid": 2}),
    (hermes("get_weather", city=1) + hermes("get_weather"), 99, {"against_schema": 2}),
    (hermes("get_rain"), 99, {"unknown_tool": 1}),
    (CALL.replace('"Paris"', "[Paris"), 99, {"malformed": 1}),
    (CALL + CALL.replace("</tool_call>", "</tool_cal>"), 99, {"valid": 1, "repaired": 1}),
    ("<tool_call>get_weather Paris</tool_call>" + CALL, 99, {"malformed": 1, "valid": 1}),
    (CALL, 16, {"truncated": 1}),
    (CALL, 4, {"truncated": 1}),
    ("No call {here}.", 99, {}),
]


@pytest.fixture(scope="module")
def server(replayed, tmp_path_factory):
    """A server with a tenant for each of the cases, and one more."""
    outputs = {f"#{number}": text for number, (text, _, _) in enumerate(CASES)}
    script = write_script(tmp_path_factory.mktemp("m") / "s", outputs)
    tenants = access(**{f"t{number}": {} for number in range(len(CASES) + 1)})
    with router(replayed | {"replay": script}, **tenants) as client:
        yield client


@pytest.mark.parametrize("number", range(len(CASES)))
def test_calls_are_counted_by_outcome_and_steps_are_timed(server, number):
    _, limit, expected = CASES[number]
    tenant = f"t{number}"
    response = server.with_key(tenant).chat(user(f"#{number}"), tools=TOOLS, max_tokens=limit)
    counts = {
        outcome: server.metric("callgate_tool_calls_total", tenant=tenant, outcome=outcome)
        for outcome in get_args(CallOutcome)
    }
    assert {outcome: count for outcome, count in counts.items() if count} == expected
    assert server.metric("callgate_time_to_first_token_seconds_count", tenant=tenant) == 1
    gaps = server.metric("callgate_time_between_tokens_seconds_count", tenant=tenant)
    assert gaps == response.json()["usage"]["completion_tokens"] - 1


def test_refusals_are_counted_by_reason(server):
    server.chat(user("#0"))
    server.with_key("t9").chat(user("#0"), model="other")
    server.with_key("t9").chat(user("#0"), logprobs=True)
    expected = [
        ("", "", "invalid_api_key"),
        ("", "t9", "model_not_found"),
        ("m", "t9", "unsupported_parameter"),
    ]
    for model, tenant, reason in expected:
        count = server.metric("callgate_refusals_total", model=model, tenant=tenant, reason=reason)
        assert count == 1


def test_a_span_joins_the_clients_trace(replayed, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
    exports = Queue()
    trace = "12" * 16
    parent = "34" * 8

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            exports.put((self.path, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.handle_request, daemon=True).start()
        with router(replayed, otlp_endpoint=f"http://127.0.0.1:{collector.server_port}") as server:
            server.http.headers["traceparent"] = f"00-{trace}-{parent}-01"
            server.chat(user("#hello"))
            path, body = exports.get(timeout=20)
    [span] = ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans
    assert (path, span.trace_id.hex(), span.parent_span_id.hex()) == ("/v1/traces", trace, parent)
    events = [event.name for event in span.events]
    assert events == ["prompt ready", "engine started", "first token"]
    attributes = {attribute.key: attribute.value for attribute in span.attributes}
    assert attributes["gen_ai.usage.output_tokens"].int_value == 9
    assert b"#hello" not in body
