"""The body of a stream, which is written to without waiting."""

import asyncio
from typing import Protocol

from starlette.types import Scope, Send

DIRECT = "callgate.direct"  # In a scope's state: a transport and `Chunks`, if the server lets streams go past ASGI.
UNREAD_TIMEOUT_S = 120  # For a client that takes nothing.


class Outlet(Protocol):
    @property
    def backlog(self) -> int:
        """The bytes that the client has not taken yet."""

    def write(self, data: bytes) -> None: ...

    async def close(self, last: bytes) -> None: ...

    def abort(self) -> None: ...


def open_outlet(scope: Scope, send: Send) -> Outlet:
    """The response must have been started."""
    direct = _direct(scope)
    return _Direct(send, *direct) if direct else _Sent(send)


def is_cut_off(scope: Scope) -> bool:
    """uvicorn tells only the last of a connection's requests."""
    direct = _direct(scope)
    return direct is not None and direct[0].is_closing()


async def taken(scope: Scope) -> None:
    """Returns when the router holds nothing more for this client."""
    direct = _direct(scope)
    while direct and direct[0].get_write_buffer_size() and not direct[0].is_closing():
        await asyncio.sleep(0.1)


def _direct(scope: Scope) -> "tuple[asyncio.Transport, Chunks] | None":
    found: tuple[asyncio.Transport, Chunks] | None = scope.get("state", {}).get(DIRECT)
    return found


class Chunks:
    """What a server's streams write in one turn of the event loop. It leaves at the end, in one write for each."""

    def __init__(self) -> None:
        self._due: dict[asyncio.Transport, list[bytes]] = {}

    def add(self, transport: asyncio.Transport, data: bytes) -> None:
        if not self._due:
            asyncio.get_running_loop().call_soon(self.flush)
        if data:
            self._due.setdefault(transport, []).append(data)

    def flush(self) -> None:
        due, self._due = self._due, {}
        for transport, pieces in due.items():
            if not transport.is_closing():
                data = b"".join(pieces)
                transport.write(b"%x\r\n%b\r\n" % (len(data), data))

    def take(self, transport: asyncio.Transport) -> bytes:
        return b"".join(self._due.pop(transport, ()))


class _Direct:
    """No task wakes for a token."""

    def __init__(self, send: Send, transport: asyncio.Transport, chunks: Chunks) -> None:
        self._transport = transport
        self._chunks = chunks
        self._send = send

    @property
    def backlog(self) -> int:
        return self._transport.get_write_buffer_size()

    def write(self, data: bytes) -> None:
        self._chunks.add(self._transport, data)

    async def close(self, last: bytes) -> None:
        await self._send({"type": "http.response.body", "body": self._chunks.take(self._transport) + last})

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
