"""A router's socket, and its link to each engine replica.

The socket uses CURVE with a key pair made at start. A peer cannot connect without the public key, and that leaves the
router only inside its Serve calls. So only the cluster's own engines get in, with no secret to manage.
"""

import asyncio
import os
import time
from collections.abc import Callable
from itertools import islice

import zmq

from callgate_deployments.channel.messages import Invitation, Order, Step, decode_step, encode
from callgate_deployments.channel.port import Port
from callgate_router.engine import Emit, Generation
from callgate_router.errors import EngineGone, engine_failure, unavailable


class Hub:
    def __init__(self, host: str) -> None:
        self.links: dict[bytes, EngineLink] = {}
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.ROUTER)
        self._socket = socket
        self.key, socket.curve_secretkey = zmq.curve_keypair()
        socket.curve_server = True
        socket.sndhwm = 0  # It would drop orders. Tenants' bounds already limit how many there are.
        socket.ipv6 = ":" in host
        socket.bind(f"tcp://[{host}]:*" if socket.ipv6 else f"tcp://{host}:*")
        self.endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self.port = Port(socket, self._read_one)

    def _read_one(self) -> None:
        sender, message = self._socket.recv(), self._socket.recv()
        if link := self.links.get(sender):
            try:
                link.receive(decode_step(message))
            except Exception:
                link.close()  # Or its streams would go on with a gap.
                raise


class EngineLink:
    """It can be used once the engine has connected, which `on_open` tells."""

    def __init__(self, hub: Hub, on_open: Callable[[], None]) -> None:
        self.invitation = Invitation(hub.endpoint, hub.key, os.urandom(8).hex().encode())
        self.streams: dict[str, tuple[Emit, asyncio.Future[EngineLink | None]]] = {}
        self._unstarted: dict[str, None] = {}  # In order.
        self.last_heard = time.monotonic()
        self.is_open = False
        self._others = 0
        self._hub = hub
        self._on_open = on_open
        hub.links[self.invitation.link] = self

    @property
    def is_closed(self) -> bool:
        return self.invitation.link not in self._hub.links

    @property
    def load(self) -> int:
        return self._others + len(self.streams)

    async def generate(self, generation: Generation, emit: Emit) -> "EngineLink | None":
        """Gives the link to which it was handed over before it started, if it was."""
        if self.is_closed:
            raise unavailable("The link to the engine has closed.", EngineGone)
        done: asyncio.Future[EngineLink | None] = asyncio.get_running_loop().create_future()
        self._send(generation)
        self.streams[generation.id] = (emit, done)
        self._unstarted[generation.id] = None
        try:
            return await done
        finally:
            self._unstarted.pop(generation.id, None)
            if self.streams.pop(generation.id, None):
                self._send(generation.id)

    def hand_over(self, count: int, other: "EngineLink") -> None:
        """Of the generations that wait, those that have waited longest."""
        for id in list(islice(filter(self.streams.__contains__, self._unstarted), count)):
            self._send(id)
            self._end(id, other)

    def receive(self, step: Step) -> None:
        self._others, self.last_heard = step.others, time.monotonic()
        if not self.is_open:
            self.is_open = True
            self._on_open()
        streams = self.streams
        for id, output in step.outputs:
            if stream := streams.get(id):
                stream[0](output)
                if output.finish:
                    self._end(id, None)
                elif output.started_on:
                    self._unstarted.pop(id, None)
        for id, failure in step.failures:
            if id in streams:
                self._end(id, failure.error())

    def close(self) -> None:
        self.is_open = False
        self._hub.links.pop(self.invitation.link, None)
        for id in list(self.streams):
            self._end(id, engine_failure())

    def _end(self, id: str, outcome: "Exception | EngineLink | None") -> None:
        _, done = self.streams.pop(id)
        if not done.cancelled():
            done.set_exception(outcome) if isinstance(outcome, Exception) else done.set_result(outcome)

    def _send(self, order: Order) -> None:
        self._hub.port.send(self.invitation.link, encode(order))
