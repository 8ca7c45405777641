"""The HTTP response that carries a model's reply, streamed or whole."""

import asyncio
import logging

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from callgate_router.apis.serializer import ReplySerializer
from callgate_router.core.errors import RequestError
from callgate_router.core.events import ReplyEvent
from callgate_router.http.direct_connection import is_connection_closed
from callgate_router.http.stream_writer import UNREAD_TIMEOUT_S, StreamWriter, open_stream_writer
from callgate_router.service.pending_response import PendingResponse

logger = logging.getLogger(__name__)

# A stream that wrote nothing between two checks gets a keep-alive, so it is silent for at most
# twice this long.
SILENCE_CHECK_S = 4.0

_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
)


class _EventStream:
    """Writes a reply's events as they come."""

    __slots__ = ("_is_silent", "_serializer", "_write", "writer")

    def __init__(self, serializer: ReplySerializer, writer: StreamWriter) -> None:
        self.writer = writer
        self._write = writer.write
        self._serializer = serializer
        self._is_silent = True  # Since the last check.

    def write_events(self, choice: int, events: list[ReplyEvent]) -> None:
        """This runs for every token."""
        if data := self._serializer.stream_events(choice, events):
            self._is_silent = False
            self._write(data)

    def keep_alive_if_silent(self) -> None:
        if self._is_silent:
            self._write(self._serializer.keep_alive())
        self._is_silent = True


class ReplyResponse(Response):
    """A response that generates its reply while it is sent, and cancels it if the client leaves.

    No header is sent until the engine has admitted the request, so that a refusal has its proper
    status even if the client asked for a stream.
    """

    def __init__(self, response: PendingResponse) -> None:
        super().__init__()
        self._response = response
        self._reply = response.reply
        self._stream: _EventStream | None = None  # Set only while the reply's events may come.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._response.serializer.streaming:
            sending = asyncio.create_task(self._send_stream(scope, send))
        else:
            sending = asyncio.create_task(self._send_whole(send))
        disconnect = asyncio.create_task(_wait_for_disconnect(receive))
        try:
            while not (sending.done() or disconnect.done() or is_connection_closed(scope)):
                if self._stream:
                    self._stream.keep_alive_if_silent()
                    if self._stream.writer.is_dropped:
                        break
                await asyncio.wait(
                    (sending, disconnect),
                    timeout=SILENCE_CHECK_S,
                    return_when=asyncio.FIRST_COMPLETED,
                )
            if sending.done():
                sending.result()  # Raises a refusal, which the application turns into a response.
        finally:
            if self._stream:
                self._stream.writer.abort()
            disconnect.cancel()
            if sending.cancel():
                await asyncio.wait([sending])  # It records what the reply has used.
            # Their exceptions' tracebacks have this frame, so they would keep the reply in a cycle.
            del sending, disconnect

    async def _send_whole(self, send: Send) -> None:
        body = await self._response.full_body()
        headers = self._reply.accounting.headers
        response = Response(body, headers=headers, media_type="application/json")
        await send({"type": "http.response.start", "status": 200, "headers": response.raw_headers})
        await send({"type": "http.response.body", "body": response.body})

    async def _send_stream(self, scope: Scope, send: Send) -> None:
        try:
            async with self._reply:
                writer = await self._start_stream(scope, send)
                ending = await self._write_events(writer)
        except RequestError as error:
            # An API may report some refusals as a stream instead of with an error status.
            ending = self._response.stream_serializer.refusal_stream(error)
            if not ending:
                raise
            writer = await self._start_stream(scope, send)
        # The ending is sent only after the reply is closed. A client that has seen it can then
        # count on its request being recorded and its quota being settled.
        try:
            async with asyncio.timeout(UNREAD_TIMEOUT_S):
                await writer.close(ending)
        except TimeoutError:
            writer.abort()

    async def _start_stream(self, scope: Scope, send: Send) -> StreamWriter:
        """Send the headers, and return the writer of the body."""
        headers: list[tuple[bytes, bytes]] = list(_STREAM_HEADERS)
        for name, value in self._reply.accounting.headers.items():
            headers.append((name.encode(), value.encode()))
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return open_stream_writer(scope, send)

    async def _write_events(self, writer: StreamWriter) -> bytes:
        """Write the stream until the reply ends or fails, and return its ending, still unsent."""
        reply = self._reply
        serializer = self._response.stream_serializer
        writer.write(serializer.stream_start(len(reply.choices), reply.usage))
        self._stream = _EventStream(serializer, writer)
        try:
            await reply.follow(self._stream.write_events)
            return await self._response.stream_end()
        except RequestError as error:
            return serializer.stream_error(error)
        except Exception:
            logger.exception("A stream failed.")
            failure = RequestError("The server failed while it was replying.", status=500)
            return serializer.stream_error(failure)
        finally:
            self._stream = None


async def _wait_for_disconnect(receive: Receive) -> None:
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            return
