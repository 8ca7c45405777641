"""Reading a request's body, within limits of size and time."""

import asyncio
import re
from codecs import BOM_UTF8

from starlette.requests import ClientDisconnect, Request

from callgate_router.apis.body import MAX_BODY_BYTES
from callgate_router.core.errors import RequestError, too_large

BODY_TIMEOUT_S = 120
_COMPRESSIONS = re.compile(r"gzip|deflate|zstd|compress|\bbr\b", re.IGNORECASE)


async def read_body(request: Request) -> bytes:
    """Return the whole body. Raise `RequestError` if it is too large, too slow or cut short."""
    _check_size(int(request.headers.get("content-length", 0)))
    _check_not_compressed(request.headers.get("content-encoding", ""))
    chunks = []
    size = 0
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            async for chunk in request.stream():
                chunks.append(chunk)
                size += len(chunk)
                _check_size(size)
    except TimeoutError:
        message = f"The body did not arrive within {BODY_TIMEOUT_S} s."
        raise RequestError(message, status=408) from None
    except ClientDisconnect:
        raise RequestError("The client left before it had sent the body.") from None
    # A body that comes from a file saved on Windows may begin with a byte order mark.
    return b"".join(chunks).removeprefix(BOM_UTF8)


def _check_not_compressed(content_encoding: str) -> None:
    if compression := _COMPRESSIONS.search(content_encoding):
        message = (
            f"The body is compressed (`Content-Encoding: {compression[0]}`), "
            "which Callgate does not support. Send it uncompressed."
        )
        error = RequestError(message, status=415, code="unsupported_content_encoding")
        error.headers["accept-encoding"] = "identity"
        raise error


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        message = f"The body is larger than {MAX_BODY_BYTES} bytes."
        raise too_large(message, status=413)
