"""Writers of the body of a streamed response."""

import asyncio
from typing import Protocol

from starlette.types import Scope, Send

from callgate_router.http.direct_connection import (
    MAX_BACKLOG_BYTES,
    DirectConnection,
    direct_connection,
)

UNREAD_TIMEOUT_S = 120  # A client that reads nothing for this long is dropped.


class StreamWriter(Protocol):
    """The body of a streamed response.

    Writing never waits, so a slow client cannot hold up the engine. Its data is buffered instead,
    up to `MAX_BACKLOG_BYTES`.
    """

    @property
    def is_dropped(self) -> bool:
        """Whether the client has fallen too far behind, and will get no more of the stream."""

    def write(self, data: bytes) -> None:
        """Queue data for the client. This runs for every token."""

    async def close(self, ending: bytes) -> None:
        """Send whatever is queued and then `ending`, and complete the response."""

    def abort(self) -> None:
        """Stop sending, and leave the response incomplete."""


def open_stream_writer(scope: Scope, send: Send) -> StreamWriter:
    """Return the fastest writer that the server allows. The headers must have been sent."""
    connection = direct_connection(scope)
    return _DirectWriter(send, connection) if connection else _AsgiWriter(send)


class _DirectWriter:
    """The writer for the router's own server. It bypasses ASGI, so no task wakes for a token."""

    def __init__(self, send: Send, connection: DirectConnection) -> None:
        self._send = send
        self._connection = connection
        self.write = connection.write

    @property
    def is_dropped(self) -> bool:
        return self._connection.transport.is_closing()

    async def close(self, ending: bytes) -> None:
        # The end goes through ASGI, so that the server knows that the response is complete.
        unsent = self._connection.take_unsent()
        await self._send({"type": "http.response.body", "body": unsent + ending})

    def abort(self) -> None:
        self._connection.transport.abort()


class _AsgiWriter:
    """The writer for any other ASGI server. A task sends all that is buffered as one message."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._buffer = bytearray()
        self._sender: asyncio.Task[None] | None = None
        self.is_dropped = False

    def write(self, data: bytes) -> None:
        if self.is_dropped:
            return
        self._buffer += data
        if len(self._buffer) > MAX_BACKLOG_BYTES:
            self.abort()
        elif data and not self._sender:
            self._sender = asyncio.create_task(self._send_buffer())

    async def close(self, ending: bytes) -> None:
        if self.is_dropped:
            return
        if self._sender:
            await self._sender
        await self._send({"type": "http.response.body", "body": ending})

    def abort(self) -> None:
        self.is_dropped = True
        self._buffer.clear()
        if self._sender:
            self._sender.cancel()

    async def _send_buffer(self) -> None:
        while self._buffer:
            body = bytes(self._buffer)
            self._buffer = bytearray()
            await self._send({"type": "http.response.body", "body": body, "more_body": True})
        self._sender = None
