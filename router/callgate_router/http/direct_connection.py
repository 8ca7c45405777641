"""Access to a client's connection that bypasses ASGI.

Sending a token through ASGI means waking a task. The router's own server therefore puts the
connection in each request's scope, and streams write to it with plain calls. Under any other
server, such as behind Serve's proxy, the scope has no connection.
"""

import asyncio
from typing import NamedTuple

from starlette.types import Scope

STATE_KEY = "callgate.direct"  # Where `scope["state"]` has the `DirectConnection`.
MAX_BACKLOG_BYTES = 32 * 2**20  # A client that falls further behind its stream is dropped.
_BUFFER_POLL_S = 0.1


class ChunkBatcher:
    """A buffer for what all the streams of a server write during one turn of the event loop.

    After that turn, each connection's data goes out in a single write, as one chunk of HTTP's
    chunked encoding. `add` and `flush` run for every token, so keep extra calls out of them.
    """

    def __init__(self) -> None:
        self._pending: dict[asyncio.Transport, list[bytes]] = {}

    def add(self, transport: asyncio.Transport, data: bytes) -> None:
        if not self._pending:
            asyncio.get_running_loop().call_soon(self.flush)
        if data:  # An empty chunk would end the response.
            self._pending.setdefault(transport, []).append(data)

    def flush(self) -> None:
        pending = self._pending
        self._pending = {}
        for transport, pieces in pending.items():
            if not transport.is_closing():
                data = b"".join(pieces)
                transport.write(b"%x\r\n%b\r\n" % (len(data), data))
                if transport.get_write_buffer_size() > MAX_BACKLOG_BYTES:
                    transport.abort()

    def take(self, transport: asyncio.Transport) -> bytes:
        """Remove and return the data that is still to be written to one connection."""
        return b"".join(self._pending.pop(transport, ()))


class DirectConnection(NamedTuple):
    """A client's connection, and the batcher of the server that accepted it."""

    transport: asyncio.Transport
    batcher: ChunkBatcher


def direct_connection(scope: Scope) -> DirectConnection | None:
    """Return the request's connection, or None if the request came through another server."""
    connection: DirectConnection | None = scope.get("state", {}).get(STATE_KEY)
    return connection


def is_connection_closed(scope: Scope) -> bool:
    """Return whether the request's connection is known to be closed.

    Waiting for ASGI's `http.disconnect` is not enough. If a client pipelines several requests,
    uvicorn sends that message only to the last of them.
    """
    connection = direct_connection(scope)
    return connection is not None and connection.transport.is_closing()


async def wait_until_sent(scope: Scope) -> None:
    """Wait until the router buffers nothing more for the request's client."""
    connection = direct_connection(scope)
    if connection is None:
        return
    transport = connection.transport
    while transport.get_write_buffer_size() and not transport.is_closing():
        await asyncio.sleep(_BUFFER_POLL_S)
