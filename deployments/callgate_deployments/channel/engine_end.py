"""An engine's link to one router. It never reconnects: messages may have been lost, and a stream must have no gap."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import zmq

from callgate_deployments.channel.messages import Failure, Invitation, Step, decode_order, encode
from callgate_deployments.channel.port import Port
from callgate_router.engine import Engine, Generation, Output
from callgate_router.errors import RequestError, engine_failure

logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT_MS = 10_000
_HEARTBEAT_MS = 5_000
_DEAD_AFTER_MS = 60_000
_QUEUED_STEPS = 4096


class RouterLink:
    def __init__(self, invitation: Invitation, engine: Engine, load: Callable[[], int]) -> None:
        """`load` counts the requests of all routers."""
        self.tasks: dict[str, asyncio.Task[None]] = {}
        self._engine = engine
        self._load = load
        self._step: Step | None = None
        self._broken = asyncio.Event()
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._socket = socket
        socket.routing_id = invitation.link
        socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
        socket.curve_serverkey = invitation.key
        socket.ipv6 = "[" in invitation.endpoint
        socket.immediate = True  # Writable only while connected.
        socket.reconnect_ivl = -1
        socket.sndhwm = _QUEUED_STEPS
        socket.heartbeat_ivl = _HEARTBEAT_MS
        socket.heartbeat_timeout = _DEAD_AFTER_MS
        socket.connect(invitation.endpoint)
        self._port = Port(socket, self._read_one)

    async def serve(self, beat_s: float) -> bool:
        """Until the link breaks or this is cancelled, which aborts its generations. False if it never connected."""
        try:
            if not await self._connect():
                return False
            while not self._broken.is_set():
                self._next_step()  # So that a router can tell a long wait from a replica that is frozen or cut off.
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._broken.wait(), beat_s)
            return True
        finally:
            self._broken.set()
            self._port.close()
            if self.tasks:
                logger.warning("Dropping %d streams of a router that is gone or has stopped reading.", len(self.tasks))
            for task in self.tasks.values():
                task.cancel()

    async def _connect(self) -> bool:
        for _ in range(_CONNECT_TIMEOUT_MS // 10):
            if self._socket.poll(0, zmq.POLLOUT):
                return True
            await asyncio.sleep(0.01)
        return False

    def _read_one(self) -> None:
        order = decode_order(self._socket.recv())
        if isinstance(order, Generation):
            self.tasks[order.id] = asyncio.create_task(self._generate(order))
        elif task := self.tasks.pop(order, None):
            task.cancel()

    async def _generate(self, generation: Generation) -> None:
        try:
            await self._engine.generate(generation, partial(self._emit, generation.id))
        except (Exception, asyncio.CancelledError) as error:
            if generation.id not in self.tasks or self._broken.is_set():  # It was aborted.
                return
            if not isinstance(error, RequestError):
                logger.exception("A generation failed.")
                error = engine_failure()
            self._next_step().failures.append((generation.id, Failure.of(error)))
        finally:
            self.tasks.pop(generation.id, None)

    def _emit(self, id: str, output: Output) -> None:
        (self._step or self._next_step()).outputs.append((id, output))

    def _next_step(self) -> Step:
        """All of one turn of the event loop leaves together, with no timer."""
        if not self._step:
            self._step = Step()
            asyncio.get_running_loop().call_soon(self._flush, self._step)
        return self._step

    def _flush(self, step: Step) -> None:
        self._step, step.others = None, self._load() - len(self.tasks)
        try:
            if not self._broken.is_set():
                self._port.send(encode(step))
        except Exception as error:
            self._broken.set()
            if not isinstance(error, zmq.Again):
                raise
