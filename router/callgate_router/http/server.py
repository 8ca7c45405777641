"""The router's own HTTP server.

Clients connect to it directly, because a proxy in front of it would use about as much CPU as the
router itself.
"""

import asyncio
import socket

import uvicorn
from starlette.types import ASGIApp

from callgate_router.config.router import Listen, Tls
from callgate_router.http.stream_writer import UNREAD_TIMEOUT_S
from callgate_router.http.tls import Certificate
from callgate_router.http.uvicorn_internals import (
    TICKS_PER_SECOND,
    EmbeddedServer,
    protocol_factory,
)

_LISTEN_BACKLOG = 2**15
# Longer than the idle timeouts of clients and load balancers, so that they close first.
_KEEP_ALIVE_S = 650
# Clients must reconnect after this long, which spreads them over routers that were added since.
_MAX_CONNECTION_AGE_S = 300
_CERTIFICATE_REFRESH_TICKS = 5 * TICKS_PER_SECOND


class HttpServer:
    """An HTTP server for an ASGI application. It starts at once, on the running event loop.

    Routers on one node share their port, and the kernel distributes the connections among them.
    """

    def __init__(self, app: ASGIApp, listen: Listen, tls: Tls | None = None) -> None:
        certificate = Certificate(tls) if tls else None
        config = uvicorn.Config(
            app,
            http=protocol_factory(),
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_LISTEN_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_S,
            limit_connection_max_age=_MAX_CONNECTION_AGE_S,
            timeout_lame_duck=listen.linger_s,
            ssl_context_factory=(lambda *_: certificate.context) if certificate else None,
        )
        self._certificate = certificate
        self._server = EmbeddedServer(config, tick_callback=self._refresh_certificate)
        self._serving = asyncio.create_task(self._server.serve([_listening_socket(listen)]))

    @property
    def open_requests(self) -> int:
        return self._server.open_requests

    def check_health(self) -> None:
        """Raise an error if the server is no longer running."""
        if self._serving.done():
            raise RuntimeError("The HTTP server has stopped.")

    async def drain(self, timeout_s: int | None = None) -> None:
        """Stop the server, and return when its requests have ended.

        It takes new requests for another `listen.linger_s`. Those that are still open `timeout_s`
        after that are cancelled.
        """
        self._server.begin_shutdown(timeout_s)
        await self._serving

    def _refresh_certificate(self, tick: int) -> None:
        if self._certificate and tick % _CERTIFICATE_REFRESH_TICKS == 0:
            self._certificate.refresh()


def _listening_socket(listen: Listen) -> socket.socket:
    listener = socket.create_server(
        (listen.host, listen.port),
        family=socket.AF_INET6 if ":" in listen.host else socket.AF_INET,
        reuse_port=True,
        backlog=_LISTEN_BACKLOG,
    )
    # Connections inherit this option, so the kernel drops a client that has stopped reading.
    timeout_ms = int(UNREAD_TIMEOUT_S * 1000)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, timeout_ms)
    return listener
