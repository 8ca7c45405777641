"""The router's own HTTP server. A proxy in front of it would cost about as much CPU as all of its work."""

import asyncio
import os
import re
import socket
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from callgate_router.config.schema import Listen
from callgate_router.http.outlet import DIRECT, UNREAD_TIMEOUT_S, Chunks

HEAD_TIMEOUT_S = 30
MAX_HEAD_BYTES = 2**20
# Java's client offers one with every request, and the parser would then skip the body.
_UPGRADE = re.compile(rb"\r\nupgrade:[^\r]*(?=\r\n)", re.IGNORECASE)
_KEEP_ALIVE_S = 650  # Above that of clients and load balancers, so that they close first.
_MAX_AGE_S = 300  # Clients then connect anew, and so reach routers that have been added.


class _Protocol(HttpToolsProtocol):
    """Bounds a request's head, which comes before any key and so before any tenant's limits."""

    def __init__(self, chunks: Chunks, **options: Any) -> None:
        super().__init__(**options)
        self._chunks = chunks

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._head_bytes: int | None = 0  # None within a body.
        self._deadline: asyncio.TimerHandle | None = self.loop.call_later(HEAD_TIMEOUT_S, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_clock()

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            end = data.find(b"\r\n\r\n")
            if offer := _UPGRADE.search(data, 0, end + 2 if end >= 0 else len(data)):
                data = data[: offer.start()] + data[offer.end() :]
        super().data_received(data)
        if self._head_bytes and self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The headers are larger than {MAX_HEAD_BYTES} bytes.")
        elif self._head_bytes != 0 and not self._deadline and not (self.cycle and not self.cycle.response_complete):
            # Part of a head, or of a body whose request has been refused.
            self._deadline = self.loop.call_later(HEAD_TIMEOUT_S, self.transport.close)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_clock()
        if not (id := next((value for name, value in self.headers if name == b"x-request-id"), None)):
            self.headers.append((b"x-request-id", id := os.urandom(16).hex().encode()))
        super().on_headers_complete()
        self.cycle.default_headers = [*self.cycle.default_headers, (b"x-request-id", id)]  # As Serve's proxy does.
        self.scope["state"][DIRECT] = (self.transport, self._chunks)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        self._stop_clock()
        super().on_message_complete()

    def _stop_clock(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()


class HttpServer:
    """Routers on one node share their port, and the kernel deals out the connections."""

    def __init__(self, app: ASGIApp, listen: Listen) -> None:
        config = uvicorn.Config(
            app,
            http=partial(_Protocol, Chunks()),  # type: ignore[arg-type]
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=2**15,
            timeout_keep_alive=_KEEP_ALIVE_S,
            limit_connection_max_age=_MAX_AGE_S,
            timeout_lame_duck=listen.linger_s,
        )
        family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
        listener = socket.create_server((listen.host, listen.port), family=family, reuse_port=True, backlog=2**15)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(UNREAD_TIMEOUT_S * 1000))
        self._server = _Server(config)
        self._serving = asyncio.create_task(self._server.serve([listener]))

    @property
    def open_requests(self) -> int:
        return len(self._server.server_state.tasks)

    def check_health(self) -> None:
        if self._serving.done():
            raise RuntimeError("The HTTP server has stopped.")

    async def drain(self, timeout_s: int | None = None) -> None:
        """Go on serving for `linger_s`, then take no new requests, and return when the others have ended."""
        self._server.config.timeout_graceful_shutdown = timeout_s
        self._server.should_exit = True
        await self._serving
