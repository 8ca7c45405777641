"""Access to a client's connection that bypasses ASGI.

Sending a token through ASGI means waking a task. The router's own server therefore puts the
connection in each request's scope, and streams write to it with plain calls. Under any other
server, such as behind Serve's proxy, the scope has no connection.
"""

import asyncio

from starlette.types import Scope

STATE_KEY = "callgate.direct"  # Where `scope["state"]` has the `DirectConnection`.
MAX_BACKLOG_BYTES = 32 * 2**20  # A client that falls further behind its stream is dropped.
_BUFFER_POLL_S = 0.1


class ChunkBatcher:
    """Sends what the streams of a server have written during one turn of the event loop.

    After that turn, each connection's data goes out in a single write, as one chunk of HTTP's
    chunked encoding. The loop in `flush` runs for nearly every token.
    """

    def __init__(self) -> None:
        self.due: list[DirectConnection] = []

    def flush(self) -> None:
        due, self.due = self.due, []
        for connection in due:
            data, transport = connection.take_unsent(), connection.transport
            if data and not transport.is_closing():  # An empty chunk would end the response.
                transport.write(b"%x\r\n%b\r\n" % (len(data), data))
                if transport.get_write_buffer_size() > MAX_BACKLOG_BYTES:
                    transport.abort()


class DirectConnection:
    """A client's connection, and what is still to be written to it."""

    __slots__ = ("_batcher", "_unsent", "transport")

    def __init__(self, transport: asyncio.Transport, batcher: ChunkBatcher) -> None:
        self.transport = transport
        self._unsent: list[bytes] | None = None
        self._batcher = batcher

    def write(self, data: bytes) -> None:
        """Have this sent at the end of the event loop's turn. It runs for every token."""
        if self._unsent:
            self._unsent.append(data)
            return
        self._unsent = [data]
        due = self._batcher.due
        if not due:
            asyncio.get_running_loop().call_soon(self._batcher.flush)
        due.append(self)

    def take_unsent(self) -> bytes:
        unsent, self._unsent = self._unsent, None
        return b"".join(unsent or ())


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
