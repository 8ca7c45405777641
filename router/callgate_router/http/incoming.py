"""Reading a request's body, within limits of size and time."""

import asyncio

from starlette.requests import ClientDisconnect, Request

from callgate_router.apis.body import MAX_BODY_BYTES
from callgate_router.errors import RequestError

BODY_TIMEOUT_S = 120


async def read_body(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body))
    except TimeoutError:
        raise RequestError(f"The body did not arrive within {BODY_TIMEOUT_S} s.", status=408) from None
    except ClientDisconnect:
        raise RequestError("The client left before it had sent the body.") from None
    return bytes(body).removeprefix(b"\xef\xbb\xbf")  # Files saved on Windows begin with a byte order mark.


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise RequestError(f"The body is larger than {MAX_BODY_BYTES} bytes.", status=413, code="request_too_large")
