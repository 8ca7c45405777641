"""What one tenant can do to another: nothing."""

import json
import socket
from contextlib import ExitStack

import pytest

from callgate_router.http import gate, incoming, response
from callgate_router.http import server as http_server
from tests.samples import user
from tests.servers import router, wait_for
from tests.tenants import access

HELLO = user("#hello")
TENANTS = access(flood={}, light={})


def connect(server, body, length=None, path="/v1/chat/completions"):
    """A request of the flooding tenant, which never reads."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    connection.connect(("127.0.0.1", server.port))
    head = f"POST {path} HTTP/1.1\r\nHost: a\r\nX-Api-Key: flood"
    connection.sendall(f"{head}\r\nContent-Length: {length or len(body)}\r\n\r\n{body}".encode())
    return connection


def test_a_flood_fills_only_its_own_queue_and_the_next_slot_goes_to_the_other(replayed, monkeypatch):
    monkeypatch.setattr(response, "SILENCE_CHECK_S", 0.1)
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
    with router(replayed | {"max_running_requests": 16}, **TENANTS) as server, connect(server, body):
        wait_for(lambda: server.metric("callgate_queue_wait_seconds_count", tenant="flood"))
        assert server.with_key("light").chat(HELLO, n=16).status_code == 200


def test_a_client_that_falls_far_behind_is_dropped(replayed, monkeypatch):
    monkeypatch.setattr(response, "SILENCE_CHECK_S", 0.1)
    monkeypatch.setattr(response, "MAX_BACKLOG_BYTES", 1000)
    body = json.dumps({"messages": user("#long"), "stream": True, "n": 64, "ignore_eos": True})
    with router(replayed, **TENANTS) as server, connect(server, body):
        wait_for(lambda: server.metric("callgate_requests_total", tenant="flood", outcome="cancelled"), 30)


@pytest.mark.parametrize("sent", [b"", b"GET /health HTTP/1.1\r\n", b"GET /health HTTP/1.1\r\n\r\nGET /"])
def test_a_head_that_never_ends_loses_its_connection(server, monkeypatch, sent):
    monkeypatch.setattr(http_server, "HEAD_TIMEOUT_S", 0.1)
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(sent)
        if b"\r\n\r\n" in sent:
            assert connection.recv(12) == b"HTTP/1.1 200"
            connection.sendall(b"more")
        assert b"HTTP" not in connection.makefile("rb").read()


def test_a_huge_head_is_refused_and_an_offer_of_http_2_is_ignored(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nA: ".ljust(http_server.MAX_HEAD_BYTES + 1, b"a"))
        assert connection.recv(12) == b"HTTP/1.1 400"
    offer = {"Connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c"}
    assert server.http.post("/tokenize", json={"prompt": "a"}, headers=offer).status_code == 200


@pytest.mark.parametrize(("connections", "sent", "limit"), [(3, 1, "3 open requests"), (2, 490, "1000 bytes")])
def test_unfinished_bodies_count_against_their_own_tenant(replayed, monkeypatch, connections, sent, limit):
    monkeypatch.setattr(gate, "MAX_HELD_BYTES", 1000)
    with router(replayed, router={"max_requests_per_tenant": 3}, **TENANTS) as server:
        flood = server.with_key("flood")
        with ExitStack() as abandoned:
            for _ in range(connections):
                abandoned.enter_context(connect(server, " " * sent, 5000))
            wait_for(lambda: limit in flood.chat(HELLO).text, 5)
            assert server.with_key("light").chat(HELLO).status_code == 200
        wait_for(lambda: flood.chat(HELLO).status_code == 200, 5)


def test_a_body_that_never_ends_is_a_408(server, monkeypatch):
    monkeypatch.setattr(incoming, "BODY_TIMEOUT_S", 0.1)
    with connect(server, "{", 5000) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_the_body_of_a_refused_request_cannot_hold_its_connection(server, monkeypatch):
    monkeypatch.setattr(http_server, "HEAD_TIMEOUT_S", 0.5)
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(b"POST /nowhere HTTP/1.1\r\nContent-Length: 1000\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 404"
        connection.sendall(b"{")
        assert b"HTTP" not in connection.makefile("rb").read()


def test_a_reply_that_is_not_read_counts_against_its_tenant_until_it_is_dropped(replayed, monkeypatch):
    monkeypatch.setattr(http_server, "UNREAD_TIMEOUT_S", 3)
    body = json.dumps({"prompt": "a " * 10**6, "return_token_strs": True})
    with router(replayed, router={"max_requests_per_tenant": 1}, **TENANTS) as server:
        flood = server.with_key("flood")
        with connect(server, body, path="/tokenize") as connection:
            assert connection.recv(12) == b"HTTP/1.1 200"
            assert flood.chat(HELLO).status_code == 429
            wait_for(lambda: flood.chat(HELLO).status_code == 200, 20)
