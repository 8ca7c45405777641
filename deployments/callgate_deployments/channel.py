"""The path of tokens from engines back to a router: ZeroMQ, one message for each engine step.

A router's socket uses CURVE with a key pair made at start. A peer cannot connect without the public key, and that
leaves the router only inside its Serve calls. So only the cluster's own engines get in, with no secret to manage.
"""

import asyncio
import logging

import msgspec
import zmq
import zmq.asyncio

from callgate_router.engine import ADMITTED, Emit, Generation, Output
from callgate_router.ids import pack

logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT_MS = 10_000
_HEARTBEAT_MS = 5_000
_DEAD_AFTER_MS = 60_000
_QUEUED_STEPS = 4096

_Step = list[tuple[str, Output]]


class Address(msgspec.Struct, frozen=True):
    endpoint: str
    key: bytes


# A router's call to an engine: what to generate, and where the tokens are to go.
encode_call = msgspec.msgpack.Encoder(enc_hook=bytes).encode
decode_call = msgspec.msgpack.Decoder(tuple[Address, Generation], dec_hook=lambda kind, data: pack(data)).decode


class Receiver:
    """The router's end. `listeners` holds the open streams, by generation id."""

    def __init__(self, host: str) -> None:
        self.listeners: dict[str, Emit] = {}
        self._socket = socket = zmq.asyncio.Context.instance().socket(zmq.PULL)
        public, socket.curve_secretkey = zmq.curve_keypair()
        socket.curve_server = True
        socket.ipv6 = ":" in host
        socket.bind(f"tcp://[{host}]:*" if socket.ipv6 else f"tcp://{host}:*")
        self.address = Address(socket.getsockopt_string(zmq.LAST_ENDPOINT), public)
        self._task = asyncio.create_task(self._deliver())

    def close(self) -> None:
        self._task.cancel()
        self._socket.close(linger=0)

    async def _deliver(self) -> None:
        decode = msgspec.msgpack.Decoder(_Step).decode
        while True:
            for id, output in decode(await self._socket.recv()):
                if emit := self.listeners.get(id):
                    emit(output)


class Link:
    """An engine's connection to one router. If it breaks, it cancels the tasks in `streams`.

    It never reconnects: messages may have been lost, and a stream with a gap must not go on.
    """

    def __init__(self, address: Address) -> None:
        self.streams: set[asyncio.Task[object]] = set()
        self.admitted: set[str] = set()  # The generations that the router has heard of.
        self.broken = False
        self._step: _Step = []
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PUSH)
        self._socket = socket
        socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
        socket.curve_serverkey = address.key
        socket.ipv6 = "[" in address.endpoint
        socket.immediate = True  # Writable only while connected.
        socket.reconnect_ivl = -1
        socket.sndhwm = _QUEUED_STEPS
        socket.heartbeat_ivl = _HEARTBEAT_MS
        socket.heartbeat_timeout = _DEAD_AFTER_MS
        socket.connect(address.endpoint)
        self.connecting = asyncio.create_task(self._connect())

    async def _connect(self) -> None:
        if not await asyncio.to_thread(self._socket.poll, _CONNECT_TIMEOUT_MS, zmq.POLLOUT):
            self.close()

    def emit(self, id: str, output: Output) -> None:
        """Outputs of the same turn of the event loop leave together, with no timer."""
        if not self._step:
            asyncio.get_running_loop().call_soon(self._flush)
        if output is ADMITTED:
            self.admitted.add(id)
        self._step.append((id, output))

    def check(self) -> None:
        """Notice a router that died while no token was on its way."""
        if self.connecting.done() and not self.broken and not self._socket.poll(0, zmq.POLLOUT):
            self.close()

    def close(self) -> None:
        self.broken = True
        self._socket.close(linger=0)
        if self.streams:
            logger.warning("Dropping %d streams of a router that is gone or has stopped reading.", len(self.streams))
        for stream in self.streams:
            stream.cancel()

    def _flush(self) -> None:
        step, self._step = self._step, []
        try:
            if not self.broken:
                self._socket.send(msgspec.msgpack.encode(step), zmq.NOBLOCK)
        except zmq.Again:
            self.close()
