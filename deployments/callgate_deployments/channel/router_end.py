"""A router's end of the channel: one socket, and a link over it to each engine replica."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import zmq

from callgate_deployments.channel.async_socket import AsyncSocket
from callgate_deployments.channel.kept_prompts import SentPrompts
from callgate_deployments.channel.protocol import (
    PROTOCOL_VERSION,
    Abort,
    Answer,
    Failed,
    LinkAddress,
    Order,
    PromptForgotten,
    ReadImage,
    Step,
    TryGrammar,
    Work,
    decode_hello,
    decode_report,
    encode,
    version_of,
)
from callgate_deployments.engines.interface import EngineInfo
from callgate_router.core.engine import (
    Adapter,
    Admitted,
    Emit,
    Finished,
    Generation,
    GrammarVerdict,
    Pooled,
    Prefilled,
    Started,
    Tokens,
    new_order_id,
)
from callgate_router.core.errors import EngineDown, engine_failure, unavailable
from callgate_router.core.images import ImageQuery, ImageTokens
from callgate_router.routing.replica_view import ReplicaView


class RouterSocket:
    """The socket to which all of a router's engine replicas connect.

    It uses CURVE, with a key pair that is made at start. A peer cannot connect without the public
    key, and that leaves the router only inside its Serve calls. So only the cluster's own engines
    get in, and there is no secret to manage.
    """

    def __init__(self, host: str) -> None:
        self.links: dict[bytes, EngineLink] = {}
        self.sent_prompts = SentPrompts()
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.ROUTER)
        self.key, socket.curve_secretkey = zmq.curve_keypair()
        socket.curve_server = True
        socket.sndhwm = 0  # With a limit it would drop orders. Tenants' limits bound their number.
        socket.ipv6 = ":" in host
        socket.bind(f"tcp://[{host}]:*" if socket.ipv6 else f"tcp://{host}:*")
        self.endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._zmq_socket = socket
        self._socket = AsyncSocket(socket, self._read_message)

    def send(self, link_id: bytes, order: Order) -> None:
        self._socket.send(link_id, encode(order))

    def close(self) -> None:
        self._socket.close()

    def _read_message(self) -> None:
        link_id = self._zmq_socket.recv()
        message = self._zmq_socket.recv()
        if link := self.links.get(link_id):
            try:
                link.receive(message)
            except Exception:
                link.close()  # Otherwise its streams would go on with a gap.
                raise


class EngineLink:
    """A router's link to one replica. It calls `on_open` once the replica has said `Hello`."""

    # These two are made from the replica's `Hello`.
    info: EngineInfo
    view: ReplicaView

    def __init__(self, socket: RouterSocket, on_open: Callable[[], None]) -> None:
        link_id = os.urandom(8).hex().encode()
        self.address = LinkAddress(socket.endpoint, socket.key, link_id)
        # These two have an entry for each order that is not yet fully answered, by its id: what
        # takes its updates, and its end, with the link that it was handed over to, if any.
        self.streams: dict[str, Callable[[Any], None]] = {}
        self._endings: dict[str, asyncio.Future[EngineLink | None]] = {}
        self.last_heard = time.monotonic()
        self.failed_at = float("-inf")  # When its engine was last found to be down.
        self.is_open = False
        self.refusal: str | None = None  # Why the router cannot work with this replica.
        self.adapters: frozenset[Adapter] = frozenset()  # Those that the replica has loaded.
        self._unstarted: dict[str, None] = {}  # The ids of those that wait, the oldest first.
        self.background_load = 0  # This router's generations for batches.
        self._other_requests = 0
        self._socket = socket
        self._on_open = on_open
        socket.links[link_id] = self

    @property
    def is_closed(self) -> bool:
        return self.address.link not in self._socket.links

    @property
    def load(self) -> int:
        """The interactive requests that all routers have on the replica, running or waiting."""
        return self._other_requests + max(0, len(self.streams) - self.background_load)

    @property
    def load_in_slots(self) -> int:
        """Those that have a slot or wait for one. Sessions on hold wait for room in the cache."""
        return max(0, self.load - self.view.load.sessions_on_hold)

    async def generate(self, generation: Generation, emit: Emit) -> "EngineLink | None":
        """Run a generation on the replica. Cancelling aborts it.

        If it is handed over before it starts, this returns the link on which to run it instead.
        """
        if generation.in_background:
            self.background_load += 1
        else:
            self._unstarted[generation.id] = None
            self.view.note_sent(generation)
        if generation.adapter:  # The next request should not wait for a heartbeat to know.
            self.adapters |= {generation.adapter}
        order_for = partial(self._socket.sent_prompts.order_for, self.address.link, generation)
        try:
            with suppress(PromptForgotten):
                return await self._carry_out(order_for(may_shorten=True), emit)
            return await self._carry_out(order_for(may_shorten=False), emit)
        finally:
            self.background_load -= generation.in_background
            self._unstarted.pop(generation.id, None)
            self.view.note_heard(generation.id)

    async def try_grammar(self, tenant: str, tag: str) -> GrammarVerdict:
        verdicts: list[GrammarVerdict] = []
        await self._carry_out(TryGrammar(new_order_id(), tenant, tag), verdicts.append)
        return verdicts[0]

    async def read_image(self, query: ImageQuery) -> ImageTokens:
        answers: list[ImageTokens] = []
        await self._carry_out(ReadImage(new_order_id(), query), answers.append)
        return answers[0]

    def hand_over(self, count: int, other: "EngineLink") -> None:
        """Move up to `count` waiting generations to another link, the oldest first."""
        waiting = (id for id in self._unstarted if id in self.streams)
        for id in list(islice(waiting, count)):
            self._send(Abort(id))
            self._end(id, other)

    def receive(self, message: bytes) -> None:
        self.last_heard = time.monotonic()
        if not self.is_open:
            self._receive_hello(message)
            return
        report = decode_report(message)
        self._other_requests = report.other_requests
        if not isinstance(report, Step):
            self.adapters = report.adapters
            return
        for news in report.news:
            self.view.update(news)
        streams = self.streams
        for id, update in report.updates:
            if not (emit := streams.get(id)):
                continue  # It has been aborted.
            if type(update) is Tokens:  # Nearly every update is, so this case costs no more calls.
                emit(update)
            else:
                self._receive_update(id, update)

    def close(self) -> None:
        """End the link. Its streams fail with `EngineLost`."""
        self.is_open = False
        self._socket.links.pop(self.address.link, None)
        for id in list(self.streams):
            self._end(id, engine_failure())

    async def _carry_out(self, order: Work, emit: Callable[[Any], None]) -> "EngineLink | None":
        if self.is_closed:
            raise unavailable("The link to the engine has closed.", EngineDown)
        self._send(order)
        self.streams[order.id] = emit
        self._endings[order.id] = asyncio.get_running_loop().create_future()
        try:
            return await self._endings[order.id]
        finally:
            del self._endings[order.id]
            if self.streams.pop(order.id, None):
                self._send(Abort(order.id))

    def _receive_hello(self, message: bytes) -> None:
        version = version_of(message)
        if version != PROTOCOL_VERSION:
            self.refusal = (
                f"it speaks version {version} of the channel's protocol, "
                f"and this router speaks version {PROTOCOL_VERSION}"
            )
            self.close()
            return
        self.info = decode_hello(message).engine
        self.view = ReplicaView(self.info.cache_tokens)
        self.is_open = True
        self._on_open()

    def _receive_update(self, id: str, update: Answer) -> None:
        if isinstance(update, Failed):
            self._end(id, update.to_error())
            return
        self.streams[id](update)
        if isinstance(update, Finished | Pooled | Prefilled | GrammarVerdict | ImageTokens):
            self._end(id, None)
        elif isinstance(update, Started):
            self._unstarted.pop(id, None)
        elif isinstance(update, Admitted):
            self.view.note_heard(id)

    def _end(self, id: str, outcome: "Exception | EngineLink | None") -> None:
        del self.streams[id]
        ended = self._endings[id]
        if ended.cancelled():
            return
        if isinstance(outcome, Exception):
            ended.set_exception(outcome)
        else:
            ended.set_result(outcome)

    def _send(self, order: Order) -> None:
        self._socket.send(self.address.link, order)
