"""A ZeroMQ socket on the event loop. `zmq.asyncio` makes a future and wakes a task for every message."""

import asyncio
from collections.abc import Callable

import zmq

_MESSAGES_IN_A_TURN = 64
_EVENTS, _READABLE, _NO_WAIT = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.NOBLOCK)  # Arithmetic on enums is slow.


class Port:
    def __init__(self, socket: zmq.Socket[bytes], read_one: Callable[[], None]) -> None:
        self._socket = socket
        self._read_one = read_one
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(socket.FD, self._read)

    def send(self, *frames: bytes) -> None:
        """Raises `zmq.Again` if the peer is gone or has stopped reading."""
        for frame in frames[:-1]:
            self._socket.send(frame, _NO_WAIT | zmq.SNDMORE)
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
        """The descriptor signals a change only once, so whatever is left must be come back to."""
        left = True
        try:
            for _ in range(_MESSAGES_IN_A_TURN):
                if not (left := self._has_message()):
                    break
                self._read_one()
        finally:
            if left:
                self._loop.call_soon(self._read)
