"""A ZeroMQ socket that is read by the event loop."""

import asyncio
from collections.abc import Callable

import zmq

_MESSAGES_PER_TURN = 64  # Of the event loop, so that a busy socket does not starve other work.
# As plain ints, since arithmetic on enums is slow.
_EVENTS = int(zmq.EVENTS)
_READABLE = int(zmq.POLLIN)
_NO_WAIT = int(zmq.NOBLOCK)
_MORE_FRAMES = int(zmq.SNDMORE)


class AsyncSocket:
    """Calls `read_one` for each message that arrives, and sends without waiting.

    `zmq.asyncio` is not used, because it makes a future and wakes a task for every message.

    A ZeroMQ socket's descriptor is edge-triggered: it signals once, however many messages there
    are. So whenever some may be left, another read is scheduled by hand.
    """

    def __init__(self, socket: zmq.Socket[bytes], read_one: Callable[[], None]) -> None:
        self._socket = socket
        self._read_one = read_one
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(socket.FD, self._read)

    def send(self, *frames: bytes) -> None:
        """Send one message. Raises `zmq.Again` if the peer is gone or has stopped reading."""
        for frame in frames[:-1]:
            self._socket.send(frame, _NO_WAIT | _MORE_FRAMES)
        self._socket.send(frames[-1], _NO_WAIT)
        if self._has_message():  # Sending can swallow the descriptor's signal.
            self._loop.call_soon(self._read)

    def close(self) -> None:
        if not self._socket.closed:
            self._loop.remove_reader(self._socket.FD)
            self._socket.close(linger=0)

    def _has_message(self) -> bool:
        return not self._socket.closed and bool(int(self._socket.get(_EVENTS)) & _READABLE)

    def _read(self) -> None:
        is_drained = False
        try:
            for _ in range(_MESSAGES_PER_TURN):
                is_drained = not self._has_message()
                if is_drained:
                    break
                self._read_one()
        finally:
            if not is_drained:
                self._loop.call_soon(self._read)
