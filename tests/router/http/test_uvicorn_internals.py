"""The private names and behaviours of uvicorn that `uvicorn_internals.py` relies on.

A failure here after an upgrade of uvicorn names what has moved.
"""

import asyncio
import inspect
import re
import socket
import time
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from callgate_router.http import uvicorn_internals
from callgate_router.http.direct_connection import direct_connection
from callgate_router.http.uvicorn_internals import (
    TICKS_PER_SECOND,
    EmbeddedServer,
    HttpProtocol,
    protocol_factory,
)

REPOSITORY = Path(__file__).parents[3]
REQUEST = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
TIMEOUT_S = 10

# Every other public member of the two subclasses is taken to be an override.
ADDED_MEMBERS = {"open_requests", "begin_shutdown"}
OVERRIDES = [
    pytest.param(subclass, name, id=f"{subclass.__base__.__name__}.{name}")
    for subclass in (HttpProtocol, EmbeddedServer)
    for name in vars(subclass)
    if not name.startswith("_") and name not in ADDED_MEMBERS
]


def config_for(app, **options):
    return uvicorn.Config(app, ws="none", lifespan="off", log_config=None, **options)


def parameter_names(function):
    return list(inspect.signature(function).parameters)


async def stream_two_words(scope, receive, send):
    """Write one word straight to the connection, and the next through ASGI."""
    await send({"type": "http.response.start", "status": 200, "headers": []})
    direct_connection(scope).write(b"direct")
    await asyncio.sleep(0)
    await send({"type": "http.response.body", "body": b"asgi"})


async def never_respond(scope, receive, send):
    await asyncio.Event().wait()


def run_server(app, client, tick_callback=lambda tick: None):
    """Return the result of `client(server, reader)`, which is called once `REQUEST` is sent."""

    async def run():
        server = EmbeddedServer(config_for(app, http=protocol_factory()), tick_callback)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            serving = asyncio.create_task(server.serve([listener]))
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            writer.write(REQUEST)
            try:
                result = await asyncio.wait_for(client(server, reader), TIMEOUT_S)
            finally:
                writer.close()
                server.begin_shutdown(timeout_s=0)
            await asyncio.wait([serving], timeout=TIMEOUT_S)
            assert serving.done(), "uvicorn ignores `should_exit` or `timeout_graceful_shutdown`"
            serving.result()
            return result

    return asyncio.run(run())


async def read_response(server, reader):
    return await reader.readuntil(b"\r\n0\r\n\r\n")


@pytest.fixture(scope="module")
def plain_uvicorn():
    """uvicorn's own server and protocol, with nothing overridden, after they got a request."""

    async def receive_request():
        server = uvicorn.Server(config_for(never_respond))
        transport = Mock(get_extra_info=lambda name, default=None: default)
        protocol = HttpToolsProtocol(
            config=server.config, server_state=server.server_state, app_state={}
        )
        protocol.connection_made(transport)
        protocol.data_received(REQUEST)
        return SimpleNamespace(Server=server, HttpToolsProtocol=protocol)

    return asyncio.run(receive_request())


@pytest.mark.parametrize(("subclass", "name"), OVERRIDES)
def test_an_overridden_method_exists_with_the_same_parameters(subclass, name):
    base = subclass.__base__
    assert name in vars(base), f"uvicorn's {base.__name__} no longer defines `{name}`"
    original = getattr(base, name)
    override = getattr(subclass, name)
    assert parameter_names(original) == parameter_names(override)
    assert inspect.iscoroutinefunction(original) == inspect.iscoroutinefunction(override)


@pytest.mark.parametrize(("subclass", "name"), OVERRIDES)
def test_uvicorn_calls_an_overridden_method(subclass, name, monkeypatch):
    override = getattr(subclass, name)
    calls = []

    def record_call(*arguments):
        calls.append(name)
        return override(*arguments)

    monkeypatch.setattr(subclass, name, record_call)
    run_server(stream_two_words, read_response)
    assert calls, f"uvicorn no longer calls `{subclass.__base__.__name__}.{name}`"


@pytest.mark.parametrize("name", sorted(ADDED_MEMBERS))
def test_an_added_member_hides_none_of_uvicorns(plain_uvicorn, name):
    assert not hasattr(plain_uvicorn.Server, name)


@pytest.mark.parametrize(
    ("path", "expected_type"),
    [
        ("HttpToolsProtocol.headers", list),
        ("HttpToolsProtocol.scope", dict),
        ("HttpToolsProtocol.send_400_response", Callable),
        ("HttpToolsProtocol.cycle.default_headers", list),
        ("HttpToolsProtocol.cycle.response_complete", bool),
        ("Server.should_exit", bool),
        ("Server.server_state.tasks", set),
        ("Server.config.timeout_graceful_shutdown", int | None),
    ],
)
def test_an_attribute_exists(plain_uvicorn, path, expected_type):
    assert isinstance(attrgetter(path)(plain_uvicorn), expected_type)


def test_a_direct_write_fits_into_uvicorns_chunked_body():
    """This needs uvicorn to send the headers at once, and to choose chunked encoding."""
    head, _, body = run_server(stream_two_words, read_response).partition(b"\r\n\r\n")
    assert b"transfer-encoding: chunked" in head
    assert body == b"6\r\ndirect\r\n4\r\nasgi\r\n0\r\n\r\n"


def test_a_header_that_is_added_to_the_protocol_reaches_the_request_and_the_response():
    request_headers = {}

    async def app(scope, receive, send):
        request_headers.update(scope["headers"])
        await stream_two_words(scope, receive, send)

    response = run_server(app, read_response)
    assert b"x-request-id" in request_headers, "the scope no longer has the protocol's `headers`"
    header = b"x-request-id: " + request_headers[b"x-request-id"]
    assert header in response, "uvicorn no longer sends `cycle.default_headers`"


def test_an_open_request_is_counted_and_does_not_outlast_the_shutdown():
    started = asyncio.Event()

    async def app(scope, receive, send):
        started.set()
        await never_respond(scope, receive, send)

    async def count_requests(server, reader):
        await started.wait()
        return server.open_requests

    assert run_server(app, count_requests) == 1, "`server_state.tasks` no longer has each request"


def test_uvicorn_ticks_at_the_expected_rate():
    ticked_at = {}

    def record_tick(tick):
        ticked_at[tick] = time.monotonic()

    async def wait_for_ticks(server, reader):
        while TICKS_PER_SECOND not in ticked_at:
            await asyncio.sleep(0.05)

    run_server(stream_two_words, wait_for_ticks, record_tick)
    # A busy machine delays ticks, so only the shortest interval shows the rate.
    intervals = [ticked_at[tick + 1] - ticked_at[tick] for tick in range(TICKS_PER_SECOND)]
    assert min(intervals) == pytest.approx(1 / TICKS_PER_SECOND, rel=0.5)


def test_no_other_module_imports_a_submodule_of_uvicorn_or_uses_its_server():
    private_use = re.compile(r"(from|import) uvicorn\.|from uvicorn import|uvicorn\.Server")
    modules = []
    for package in ("callgate", "deployments", "parsers", "router"):
        modules += (REPOSITORY / package).rglob("*.py")
    users = [module.name for module in modules if private_use.search(module.read_text())]
    assert users == [Path(uvicorn_internals.__file__).name]
