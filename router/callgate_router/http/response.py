"""Sending a reply, for as long as its client stays."""

import asyncio
import logging

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from callgate_router.apis.wire import Wire
from callgate_router.errors import RequestError
from callgate_router.replies.reply import Reply

logger = logging.getLogger(__name__)

SILENCE_CHECK_S = 4.0  # A stream is silent for at most twice this.
_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
)


class ReplyResponse(Response):
    """No header is sent before the engine admits the request, so a refusal has its status even in a stream."""

    def __init__(self, reply: Reply, wire: Wire) -> None:
        super().__init__()
        self._reply = reply
        self._wire = wire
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
        body = self._wire.whole(await self._reply.whole(), self._reply.usage)
        await Response(body, headers=self._reply.ticket.headers, media_type="application/json")(scope, receive, send)

    async def _stream(self, send: Send) -> None:
        wire = self._wire
        async with self._reply as reply:
            own = ((name.encode(), value.encode()) for name, value in reply.ticket.headers.items())
            await send({"type": "http.response.start", "status": 200, "headers": [*_STREAM_HEADERS, *own]})
            self._open = True
            body = wire.opening(len(reply.choices))
            try:
                while reply.unfinished:
                    if body:
                        self._silent = False
                        await send({"type": "http.response.body", "body": body, "more_body": True})
                    body = b"".join([wire.events(index, events) for index, events in await reply.read()])
                body += wire.closing(reply.usage)
            except RequestError as error:
                body = wire.failure(error)
            except Exception:
                logger.exception("A stream failed.")
                body = wire.failure(RequestError("The server failed while it was replying.", status=500))
        self._open = False
        await send({"type": "http.response.body", "body": body})


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
