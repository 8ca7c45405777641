"""The limits that keep a flooding, slow or stalled client from harming other tenants."""

import gc
import json
import socket
from contextlib import ExitStack, suppress

import pytest

from callgate_router.core.engine import Generation
from callgate_router.core.request import Conversation, Request
from callgate_router.http import (
    direct_connection,
    reply_response,
    request_body,
    request_head,
    tenant_shares,
)
from callgate_router.http import server as http_server
from callgate_router.replies import reply
from callgate_router.replies.choice import Choice
from callgate_router.replies.choice_builder import ChoiceBuilder
from callgate_router.replies.reply import Reply
from tests.support.samples import ANTHROPIC_TOOLS, RESPONSES_TOOLS, TOOLS, user
from tests.support.servers import router, wait_for
from tests.support.tenants import access

HELLO = user("#hello")
TENANTS = access(flood={}, light={})


@pytest.fixture(scope="module")
def slowly_replayed(replayed):
    with router(replayed | {"replay_step_ms": 5}, **TENANTS) as server:
        yield server


def send_without_reading(server, body, length=None, path="/v1/chat/completions"):
    """Send a request as the tenant `flood`, and return its socket, which has a tiny buffer."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    connection.connect(("127.0.0.1", server.port))
    head = f"POST {path} HTTP/1.1\r\nHost: a\r\nX-Api-Key: flood"
    connection.sendall(f"{head}\r\nContent-Length: {length or len(body)}\r\n\r\n{body}".encode())
    return connection


def test_a_flood_fills_only_its_own_queue_and_the_next_slot_goes_to_the_other(
    replayed, monkeypatch
):
    monkeypatch.setattr(reply_response, "SILENCE_CHECK_S", 0.1)
    model = replayed | {"replay_step_ms": 10, "max_running_requests": 1, "max_waiting_requests": 3}
    with router(model, **TENANTS) as server, ExitStack() as waiting:
        flood = server.with_key("flood")
        with flood.stream(user("#long")):
            for _ in range(3):
                assert waiting.enter_context(flood.stream(user("#long"))).status_code == 200
            refusal = flood.chat(HELLO, stream=True)
            assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
            light = waiting.enter_context(server.with_key("light").stream(HELLO))
            lines = light.iter_lines()
            next(line for line in lines if line.startswith(":"))  # The flood has had tokens since.
        assert any("Hello" in line for line in lines)
        assert server.metric("callgate_requests_total", tenant="flood", outcome="ok") == 0


def test_a_client_that_does_not_read_holds_no_slot_of_the_engine(replayed):
    body = json.dumps({"messages": user("#long"), "stream": True, "n": 16})
    model = replayed | {"max_running_requests": 16}
    with router(model, **TENANTS) as server, send_without_reading(server, body):
        wait_for(lambda: server.metric("callgate_queue_wait_seconds_count", tenant="flood"))
        assert server.with_key("light").chat(HELLO, n=16).status_code == 200


def test_a_client_that_falls_far_behind_is_dropped(replayed, monkeypatch):
    monkeypatch.setattr(reply_response, "SILENCE_CHECK_S", 0.1)
    monkeypatch.setattr(direct_connection, "MAX_BACKLOG_BYTES", 1000)
    body = json.dumps({"messages": user("#long"), "stream": True, "n": 64, "ignore_eos": True})
    with router(replayed, **TENANTS) as server, send_without_reading(server, body):
        cancelled = {"tenant": "flood", "outcome": "cancelled"}
        wait_for(lambda: server.metric("callgate_requests_total", **cancelled), 30)


@pytest.mark.parametrize("sent", [b"", b"GET /health HTTP/1.1\r\n"])
def test_a_head_that_never_ends_loses_its_connection(server, monkeypatch, sent):
    monkeypatch.setattr(request_head, "HEAD_TIMEOUT_S", 0.1)
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(sent)
        assert b"HTTP" not in connection.makefile("rb").read()


@pytest.mark.parametrize(
    ("sent", "answer", "sent_later"),
    [
        (b"GET /health HTTP/1.1\r\n\r\nGET /", b"HTTP/1.1 200", b"more"),
        (b"POST /nowhere HTTP/1.1\r\nContent-Length: 1000\r\n\r\n", b"HTTP/1.1 404", b"{"),
    ],
    ids=["a second head", "the body of a refused request"],
)
def test_what_never_ends_after_a_response_loses_its_connection(
    server, monkeypatch, sent, answer, sent_later
):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(sent)
        assert connection.recv(12) == answer
        monkeypatch.setattr(request_head, "HEAD_TIMEOUT_S", 0.1)
        connection.sendall(sent_later)
        assert b"HTTP" not in connection.makefile("rb").read()


def test_a_huge_head_is_refused_and_an_offer_of_http_2_is_ignored(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        huge_head = b"GET /health HTTP/1.1\r\nA: ".ljust(request_head.MAX_HEAD_BYTES + 1, b"a")
        connection.sendall(huge_head)
        assert connection.recv(12) == b"HTTP/1.1 400"
    offer = {"Connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c"}
    assert server.http.post("/tokenize", json={"prompt": "a"}, headers=offer).status_code == 200


@pytest.mark.parametrize(
    ("connections", "sent", "limit"), [(3, 1, "3 open requests"), (2, 490, "1000 bytes")]
)
def test_unfinished_bodies_count_against_their_own_tenant(
    replayed, monkeypatch, connections, sent, limit
):
    monkeypatch.setattr(tenant_shares, "MAX_BODY_BYTES_PER_TENANT", 1000)
    with router(replayed, router={"max_requests_per_tenant": 3}, **TENANTS) as server:
        flood = server.with_key("flood")
        with ExitStack() as abandoned:
            for _ in range(connections):
                abandoned.enter_context(send_without_reading(server, " " * sent, 5000))
            wait_for(lambda: limit in flood.chat(HELLO).text)
            assert server.with_key("light").chat(HELLO).status_code == 200
        wait_for(lambda: flood.chat(HELLO).status_code == 200)


def test_a_body_that_never_ends_is_a_408(server, monkeypatch):
    monkeypatch.setattr(request_body, "BODY_TIMEOUT_S", 0.1)
    with send_without_reading(server, "{", 5000) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


@pytest.mark.slow
def test_a_reply_that_is_not_read_counts_against_its_tenant_until_it_is_dropped(
    replayed, monkeypatch
):
    monkeypatch.setattr(http_server, "UNREAD_TIMEOUT_S", 3)
    body = json.dumps({"prompt": "a " * 10**6, "return_token_strs": True})
    with router(replayed, router={"max_requests_per_tenant": 1}, **TENANTS) as server:
        flood = server.with_key("flood")
        with send_without_reading(server, body, path="/tokenize") as connection:
            assert connection.recv(12) == b"HTTP/1.1 200"
            assert flood.chat(HELLO).status_code == 429
            wait_for(lambda: flood.chat(HELLO).status_code == 200, 20)


def test_a_tenant_with_too_much_unread_loses_its_connections(replayed, monkeypatch):
    monkeypatch.setattr(tenant_shares, "MAX_UNREAD_BYTES_PER_TENANT", 1000)
    body = json.dumps({"prompt": "a " * 10**6, "return_token_strs": True})
    with (
        router(replayed, router={"max_requests_per_tenant": 1}, **TENANTS) as server,
        send_without_reading(server, body, path="/tokenize") as connection,
    ):
        assert connection.recv(12) == b"HTTP/1.1 200"
        wait_for(lambda: server.with_key("flood").chat(HELLO).status_code == 200, 20)


def test_a_whole_reply_that_grows_too_large_is_refused(server, monkeypatch):
    monkeypatch.setattr(reply, "MAX_WHOLE_REPLY_BYTES", 20_000)
    assert server.choice(user("#long"))["message"]["content"] == "word " * 3000
    error = server.chat(user("#long"), n=2).json()["error"]
    assert (error["code"], error["param"]) == ("request_too_large", "stream")


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages", "/v1/responses"])
@pytest.mark.parametrize("ending", ["abandoned", "abandoned whole", "finished", "refused"])
def test_a_reply_is_freed_without_the_garbage_collector(slowly_replayed, path, ending):
    """Full collections are rare, so whatever a reference cycle holds is as good as leaked."""
    server = slowly_replayed
    tools = {"/v1/messages": ANTHROPIC_TOOLS, "/v1/responses": RESPONSES_TOOLS}.get(path, TOOLS)
    text = "#hello" if ending == "finished" else "#long"
    body = {"messages": user(text), "input": text, "max_tokens": 3000, "tools": tools}
    body["stream"] = ending != "abandoned whole"
    if ending == "refused":
        body["logit_bias"] = {1: 1}
    ended = server.metric("callgate_requests_total")

    def alive():
        heavy = (Reply, Choice, ChoiceBuilder, Request, Conversation, Generation)
        return [type(each).__name__ for each in gc.get_objects() if type(each) in heavy]

    gc.freeze()  # What exists already is then left out of `get_objects`.
    gc.disable()
    try:
        with send_without_reading(server, json.dumps(body), path=path) as connection:
            if ending == "abandoned whole":
                wait_for(lambda: server.metric("callgate_open_requests"))
            else:
                connection.recv(1)
            if ending == "finished":
                wait_for(lambda: server.metric("callgate_requests_total") > ended)
        wait_for(lambda: server.metric("callgate_requests_total") > ended)
        with suppress(AssertionError):
            wait_for(lambda: not alive(), 10)
        assert alive() == []
    finally:
        gc.enable()
        gc.unfreeze()
