"""Everything that Callgate takes from uvicorn beyond its documented interface.

No other module may use a private or unstable name of uvicorn. An override of a method that uvicorn
has renamed is simply never called, so tests/router/http/test_uvicorn_internals.py checks each name
that is used here. Run it whenever the pinned version of uvicorn is raised.
"""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from callgate_router.http.direct_connection import STATE_KEY, ChunkBatcher, DirectConnection
from callgate_router.http.request_head import HEAD_TOO_LARGE, HeadGuard, ensure_request_id

TICKS_PER_SECOND = 10  # How often uvicorn calls `on_tick`.


class HttpProtocol(HttpToolsProtocol):
    """uvicorn's handler of one HTTP/1.1 connection, with three additions.

    It limits the size and duration of a request's head, gives each request and its response an
    `x-request-id`, and puts the connection in the ASGI scope so that streams can write to it.
    """

    def __init__(self, batcher: ChunkBatcher, **uvicorn_arguments: Any) -> None:
        super().__init__(**uvicorn_arguments)
        self._batcher = batcher

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._direct_connection = DirectConnection(transport, self._batcher)
        self._head_guard = HeadGuard(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._head_guard.cancel_timeout()

    def data_received(self, data: bytes) -> None:
        # The parser calls `on_headers_complete` and `on_message_complete` from within this call.
        super().data_received(self._head_guard.receive(data))
        is_responding = self.cycle and not self.cycle.response_complete
        if self._head_guard.is_too_large:
            self.send_400_response(HEAD_TOO_LARGE)
        elif not is_responding:
            self._head_guard.start_timeout_if_incomplete()

    def on_headers_complete(self) -> None:
        self._head_guard.head_ended()
        request_id_header = ensure_request_id(self.headers)
        super().on_headers_complete()  # This creates the request's `cycle`.
        # All responses share uvicorn's list of default headers, so it must not be appended to.
        self.cycle.default_headers = [*self.cycle.default_headers, request_id_header]
        self.scope["state"][STATE_KEY] = self._direct_connection

    def on_message_complete(self) -> None:
        self._head_guard.request_ended()
        super().on_message_complete()


def protocol_factory() -> type[asyncio.Protocol]:
    """Return the value for the `http` option of one server's `uvicorn.Config`."""
    # uvicorn asks for a class, but only calls it.
    return cast(type[asyncio.Protocol], partial(HttpProtocol, ChunkBatcher()))


class EmbeddedServer(uvicorn.Server):
    """A uvicorn server that runs in a process that it does not own, such as a Serve replica.

    It installs no signal handlers. `tick_callback` is called with a rising count,
    `TICKS_PER_SECOND` times a second.
    """

    def __init__(self, config: uvicorn.Config, tick_callback: Callable[[int], None]) -> None:
        super().__init__(config)
        self._tick_callback = tick_callback

    @property
    def open_requests(self) -> int:
        return len(self.server_state.tasks)

    def begin_shutdown(self, timeout_s: int | None) -> None:
        """Make `serve` shut down gracefully, and cancel requests that outlast `timeout_s`."""
        self.config.timeout_graceful_shutdown = timeout_s
        self.should_exit = True

    async def on_tick(self, counter: int) -> bool:
        self._tick_callback(counter)
        return await super().on_tick(counter)

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()
