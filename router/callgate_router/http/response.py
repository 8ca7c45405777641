"""Sending a reply, for as long as its client stays."""

import asyncio
import logging

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from callgate_router.errors import RequestError
from callgate_router.events import ReplyEvent
from callgate_router.exchange import Exchange
from callgate_router.http.outlet import UNREAD_TIMEOUT_S, Outlet, is_cut_off, open_outlet

logger = logging.getLogger(__name__)

SILENCE_CHECK_S = 4.0  # A stream is silent for at most twice this.
MAX_BACKLOG_BYTES = 32 * 2**20
_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
)


class ReplyResponse(Response):
    """No header is sent before the engine admits the request, so a refusal has its status even in a stream."""

    def __init__(self, exchange: Exchange) -> None:
        super().__init__()
        self._exchange = exchange
        self._reply = exchange.reply
        self._wire = exchange.wire
        self._outlet: Outlet | None = None  # While events may come.
        self._silent = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending = asyncio.create_task(self._stream(scope, send) if self._wire.streaming else self._whole(send))
        leaving = asyncio.create_task(_disconnect(receive))
        try:
            while not (sending.done() or leaving.done() or is_cut_off(scope)) and self._keep_open():
                await asyncio.wait((sending, leaving), timeout=SILENCE_CHECK_S, return_when=asyncio.FIRST_COMPLETED)
            if sending.done():
                sending.result()
        finally:
            if self._outlet:
                self._outlet.abort()
            sending.cancel()
            leaving.cancel()

    def _keep_open(self) -> bool:
        """False if the client has stopped reading."""
        if self._outlet and self._silent:
            self._outlet.write(self._wire.silence())
        self._silent = True
        return not self._outlet or self._outlet.backlog <= MAX_BACKLOG_BYTES

    async def _whole(self, send: Send) -> None:
        response = Response(await self._exchange.whole(), 200, self._reply.ticket.headers, "application/json")
        await send({"type": "http.response.start", "status": 200, "headers": response.raw_headers})
        await send({"type": "http.response.body", "body": response.body})

    async def _stream(self, scope: Scope, send: Send) -> None:
        try:
            async with self._reply:
                outlet = await self._start(scope, send)
                last = await self._all_but_the_end(outlet)
        except RequestError as error:
            if not (last := self._wire.refusal(error)):
                raise
            outlet = await self._start(scope, send)
        try:
            async with asyncio.timeout(UNREAD_TIMEOUT_S):
                await outlet.close(last)
        except TimeoutError:
            outlet.abort()

    async def _start(self, scope: Scope, send: Send) -> Outlet:
        own = ((name.encode(), value.encode()) for name, value in self._reply.ticket.headers.items())
        await send({"type": "http.response.start", "status": 200, "headers": [*_STREAM_HEADERS, *own]})
        return open_outlet(scope, send)

    async def _all_but_the_end(self, outlet: Outlet) -> bytes:
        reply, wire, write = self._reply, self._wire, outlet.write

        def tell(choice: int, events: list[ReplyEvent]) -> None:
            if data := wire.events(choice, events):
                self._silent = False
                write(data)

        write(wire.opening(len(reply.choices), reply.usage))
        self._outlet = outlet
        try:
            await reply.follow(tell)
            return await self._exchange.closing()
        except RequestError as error:
            return wire.failure(error)
        except Exception:
            logger.exception("A stream failed.")
            return wire.failure(RequestError("The server failed while it was replying.", status=500))
        finally:
            self._outlet = None


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
