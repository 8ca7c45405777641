"""An engine replica's end of the channel."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial

import zmq

from callgate_deployments.channel.async_socket import AsyncSocket
from callgate_deployments.channel.kept_prompts import ReceivedPrompts
from callgate_deployments.channel.protocol import (
    PROTOCOL_VERSION,
    Abort,
    Answer,
    Failed,
    Generate,
    Heartbeat,
    Hello,
    LinkAddress,
    PromptForgotten,
    Report,
    Step,
    TryGrammar,
    Work,
    decode_order,
    encode,
    id_of_order,
)
from callgate_deployments.engines.interface import EngineInfo
from callgate_deployments.engines.news_feed import NewsFeed
from callgate_router.core.engine import Adapter, Engine
from callgate_router.core.errors import RequestError, engine_failure
from callgate_router.routing.replica_view import News

logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT_MS = 10_000
_CONNECT_POLL_MS = 10
# ZeroMQ's own pings, which find a router whose machine has vanished.
_PING_EVERY_MS = 5_000
_DEAD_AFTER_MS = 60_000
_MAX_UNSENT_MESSAGES = 4096  # Past this, the router counts as one that has stopped reading.


@dataclass
class AllLinks:
    """What the links of one replica share."""

    open_requests: int = 0  # The sum of their `load`, which each of them keeps up to date.
    prompts: ReceivedPrompts = field(default_factory=ReceivedPrompts)


class RouterLink:
    """A replica's link to one router. It runs that router's orders on `engine`.

    It never reconnects, since messages may have been lost and a stream must have no gap. The
    router asks for a new link instead.
    """

    def __init__(
        self,
        address: LinkAddress,
        engine: Engine,
        info: EngineInfo,
        all_links: AllLinks,
        loaded_adapters: Callable[[], frozenset[Adapter]] = frozenset,
        news: NewsFeed | None = None,
    ) -> None:
        self.tasks: dict[str, asyncio.Task[None]] = {}  # By the id of the order.
        self.load = 0  # The router's interactive requests. Those of batches make way.
        self._background_ids: set[str] = set()
        self._engine = engine
        self._info = info
        self._all_links = all_links
        self._loaded_adapters = loaded_adapters
        self._news = news
        self._unsent_updates: list[tuple[str, Answer]] = []
        self._unsent_news: list[News] = []
        self._broken = asyncio.Event()
        self._zmq_socket = _connecting_socket(address)
        self._socket = AsyncSocket(self._zmq_socket, self._read_order)

    async def serve(self, heartbeat_s: float) -> bool:
        """Work until the link breaks or this is cancelled, and then abort its generations.

        Returns False if the router could not be reached at all.
        """
        try:
            if not await self._wait_until_connected():
                return False
            self._send(Hello(PROTOCOL_VERSION, self._info))
            with self._news.read_by(self._add_news) if self._news else nullcontext():
                await self._beat_until_broken(heartbeat_s)
            return True
        finally:
            self._close()

    async def _beat_until_broken(self, heartbeat_s: float) -> None:
        while not self._broken.is_set():
            self._send(Heartbeat(self._other_requests(), self._loaded_adapters()))
            if self._news:
                self._news.publish(always=True)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._broken.wait(), heartbeat_s)

    async def _wait_until_connected(self) -> bool:
        for _ in range(_CONNECT_TIMEOUT_MS // _CONNECT_POLL_MS):
            if self._zmq_socket.poll(0, zmq.POLLOUT):
                return True
            await asyncio.sleep(_CONNECT_POLL_MS / 1000)
        return False

    def _close(self) -> None:
        self._broken.set()
        self._socket.close()
        self._count_load()
        if self.tasks:
            logger.warning(
                "Dropping %d streams of a router that is gone or has stopped reading.",
                len(self.tasks),
            )
        for task in self.tasks.values():
            task.cancel()

    def _read_order(self) -> None:
        message = self._zmq_socket.recv()
        try:
            order = decode_order(message)
        except ValueError as error:
            self._refuse_order(message, error)
            return
        if isinstance(order, Generate):
            try:
                order = self._all_links.prompts.completed(order)
            except PromptForgotten as error:
                self._emit(order.id, Failed.from_error(error))
                return
        if not isinstance(order, Abort):
            self.tasks[order.id] = asyncio.create_task(self._carry_out(order))
            if isinstance(order, Generate) and order.generation.in_background:
                self._background_ids.add(order.id)
            self._count_load()
        elif task := self._forget(order.id):
            task.cancel()

    def _forget(self, id: str) -> asyncio.Task[None] | None:
        self._background_ids.discard(id)
        task = self.tasks.pop(id, None)
        self._count_load()
        return task

    def _count_load(self) -> None:
        load = 0 if self._broken.is_set() else len(self.tasks) - len(self._background_ids)
        self._all_links.open_requests += load - self.load
        self.load = load

    def _refuse_order(self, message: bytes, cause: ValueError) -> None:
        """Fail the generation of an order that cannot be decoded, or its client would hang."""
        logger.error("An order from a router cannot be decoded: %s", cause)
        if id := id_of_order(message):
            error = RequestError(f"The engine cannot decode the request: {cause}", status=500)
            self._emit(id, Failed.from_error(error))
        else:
            self._broken.set()  # The router then fails or retries all that it has on this link.

    async def _carry_out(self, order: Work) -> None:
        try:
            if isinstance(order, Generate):
                await self._engine.generate(order.generation, partial(self._emit, order.id))
            elif isinstance(order, TryGrammar):
                self._emit(order.id, await self._engine.try_grammar(order.tenant, order.tag))
            else:
                self._emit(order.id, await self._engine.read_image(order.query))
        except (Exception, asyncio.CancelledError) as error:
            was_aborted = order.id not in self.tasks or self._broken.is_set()
            if was_aborted:
                return
            if not isinstance(error, RequestError):
                logger.exception("An order failed.")
                error = engine_failure()
            self._emit(order.id, Failed.from_error(error))
        finally:
            self._forget(order.id)

    def _emit(self, id: str, update: Answer) -> None:
        """Queue an update. All those of one turn of the event loop leave together at its end."""
        if not (self._unsent_updates or self._unsent_news):
            asyncio.get_running_loop().call_soon(self._send_step)
        self._unsent_updates.append((id, update))

    def _add_news(self, news: News) -> None:
        if not (self._unsent_updates or self._unsent_news):
            asyncio.get_running_loop().call_soon(self._send_step)
        self._unsent_news.append(news)

    def _send_step(self) -> None:
        step = Step(self._unsent_updates, self._other_requests(), self._unsent_news)
        self._unsent_updates, self._unsent_news = [], []
        self._send(step)

    def _other_requests(self) -> int:
        return self._all_links.open_requests - self.load

    def _send(self, message: Hello | Report) -> None:
        """A message that cannot be sent breaks the link, since streams would have a gap."""
        if self._broken.is_set():
            return
        try:
            self._socket.send(encode(message))
        except zmq.Again:
            self._broken.set()
        except Exception:
            self._broken.set()
            raise


def _connecting_socket(address: LinkAddress) -> zmq.Socket[bytes]:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
    socket.routing_id = address.link
    socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
    socket.curve_serverkey = address.key
    socket.ipv6 = "[" in address.endpoint
    socket.immediate = True  # It is writable only while it is connected.
    socket.reconnect_ivl = -1
    socket.sndhwm = _MAX_UNSENT_MESSAGES
    socket.heartbeat_ivl = _PING_EVERY_MS
    socket.heartbeat_timeout = _DEAD_AFTER_MS
    socket.connect(address.endpoint)
    return socket
