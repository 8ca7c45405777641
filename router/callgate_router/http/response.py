"""Sending a reply, for as long as its client stays."""

import asyncio
import logging

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from callgate_router.errors import RequestError
from callgate_router.exchange import Exchange

logger = logging.getLogger(__name__)

SILENCE_CHECK_S = 4.0  # A stream is silent for at most twice this.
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
        self._open = False
        self._silent = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending = asyncio.create_task(self._stream(send) if self._wire.streaming else self._whole(scope, receive, send))
        leaving = asyncio.create_task(_disconnect(receive))
        try:
            while not (sending.done() or leaving.done()):
                if self._open and self._silent:
                    await send({"type": "http.response.body", "body": self._wire.silence(), "more_body": True})
                self._silent = True
                await asyncio.wait((sending, leaving), timeout=SILENCE_CHECK_S, return_when=asyncio.FIRST_COMPLETED)
            if sending.done():
                sending.result()
        finally:
            sending.cancel()
            leaving.cancel()

    async def _whole(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = await self._exchange.whole()
        await Response(body, headers=self._reply.ticket.headers, media_type="application/json")(scope, receive, send)

    async def _stream(self, send: Send) -> None:
        try:
            async with self._reply:
                await self._start(send)
                last = await self._all_but_the_end(send)
        except RequestError as error:
            if not (last := self._wire.refusal(error)):
                raise
            await self._start(send)
        await send({"type": "http.response.body", "body": last})

    async def _start(self, send: Send) -> None:
        own = ((name.encode(), value.encode()) for name, value in self._reply.ticket.headers.items())
        await send({"type": "http.response.start", "status": 200, "headers": [*_STREAM_HEADERS, *own]})

    async def _all_but_the_end(self, send: Send) -> bytes:
        reply, wire = self._reply, self._wire
        body = wire.opening(len(reply.choices), reply.usage)
        self._open = True
        try:
            while reply.unfinished:
                if body:
                    self._silent = False
                    await send({"type": "http.response.body", "body": body, "more_body": True})
                body = b"".join([wire.events(index, events) for index, events in await reply.read()])
            self._open = False  # Nothing may get ahead of the last events.
            return body + await self._exchange.closing()
        except RequestError as error:
            return wire.failure(error)
        except Exception:
            logger.exception("A stream failed.")
            return wire.failure(RequestError("The server failed while it was replying.", status=500))
        finally:
            self._open = False


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
