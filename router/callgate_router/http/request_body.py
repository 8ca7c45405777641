"""Reading a request's body, within limits of size and time."""

import asyncio
import re
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect, Request

from callgate_router.apis.body import MAX_BODY_BYTES
from callgate_router.core.errors import RequestError, too_large

BODY_TIMEOUT_S = 120
_COMPRESSIONS = re.compile(r"gzip|deflate|zstd|compress|\bbr\b", re.IGNORECASE)


async def read_body(request: Request) -> bytes:
    """Return the whole body. Raise `RequestError` if it is too large, too slow or cut short."""
    async with arriving_within(BODY_TIMEOUT_S):
        chunks = [chunk async for chunk in body_chunks(request, MAX_BODY_BYTES)]
    # A body that comes from a file saved on Windows may begin with a byte order mark.
    return b"".join(chunks).removeprefix(BOM_UTF8)


async def body_chunks(request: Request, max_bytes: int) -> AsyncGenerator[bytes, None]:
    _check_size(int(request.headers.get("content-length", 0)), max_bytes)
    _check_not_compressed(request.headers.get("content-encoding", ""))
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        _check_size(size, max_bytes)
        yield chunk


@asynccontextmanager
async def arriving_within(timeout_s: float) -> AsyncIterator[None]:
    """The block in which a body is read."""
    try:
        async with asyncio.timeout(timeout_s):
            yield
    except TimeoutError:
        raise RequestError(f"The body did not arrive within {timeout_s} s.", status=408) from None
    except ClientDisconnect:
        raise RequestError("The client left before it had sent the body.") from None


def _check_not_compressed(content_encoding: str) -> None:
    if compression := _COMPRESSIONS.search(content_encoding):
        message = (
            f"The body is compressed (`Content-Encoding: {compression[0]}`), "
            "which Callgate does not support. Send it uncompressed."
        )
        error = RequestError(message, status=415, code="unsupported_content_encoding")
        error.headers["accept-encoding"] = "identity"
        raise error


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise too_large(f"The body is larger than {max_bytes} bytes.", status=413)
