"""The body of a stream, which is written to without waiting."""

import asyncio
from typing import Protocol

from starlette.types import Scope, Send

TRANSPORT = "callgate.transport"  # In a scope's state, if the server lets a stream's chunks go straight to it.


class Outlet(Protocol):
    @property
    def backlog(self) -> int:
        """The bytes that the client has not taken yet."""

    def write(self, data: bytes) -> None: ...

    async def close(self, last: bytes) -> None: ...

    def abort(self) -> None: ...


def open_outlet(scope: Scope, send: Send) -> Outlet:
    """The response must have been started."""
    transport = scope.get("state", {}).get(TRANSPORT)
    return _Direct(transport, send) if transport else _Sent(send)


class _Direct:
    """No task wakes for a token. uvloop joins what is written in one turn of its loop."""

    def __init__(self, transport: asyncio.Transport, send: Send) -> None:
        self._transport = transport
        self._send = send

    @property
    def backlog(self) -> int:
        return self._transport.get_write_buffer_size()

    def write(self, data: bytes) -> None:
        if data and not self._transport.is_closing():
            self._transport.write(b"%x\r\n%b\r\n" % (len(data), data))

    async def close(self, last: bytes) -> None:
        await self._send({"type": "http.response.body", "body": last})

    def abort(self) -> None:
        self._transport.abort()


class _Sent:
    """For any other ASGI server. All that waits leaves in one message."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._waiting = bytearray()
        self._sending: asyncio.Task[None] | None = None

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    def write(self, data: bytes) -> None:
        self._waiting += data
        if data and not self._sending:
            self._sending = asyncio.create_task(self._send_all())

    async def close(self, last: bytes) -> None:
        if self._sending:
            await self._sending
        await self._send({"type": "http.response.body", "body": last})

    def abort(self) -> None:
        if self._sending:
            self._sending.cancel()

    async def _send_all(self) -> None:
        while self._waiting:
            body, self._waiting = bytes(self._waiting), bytearray()
            await self._send({"type": "http.response.body", "body": body, "more_body": True})
        self._sending = None
