"""What is checked before a request is read: its key and its size."""

from starlette.requests import ClientDisconnect, Request

from callgate_router.apis.body import MAX_BODY_BYTES
from callgate_router.config.schema import digest
from callgate_router.errors import RequestError


def check_key(request: Request, digests: tuple[str, ...]) -> None:
    """Only digests are compared, so the time taken says nothing about a key."""
    if not digests:
        return
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or digest(key.strip()) not in digests:
        message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
        raise RequestError(message, status=401, code="invalid_api_key")


async def read_body(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            _check_size(len(body))
    except ClientDisconnect:
        raise RequestError("The client left before it had sent the body.") from None
    return bytes(body).removeprefix(b"\xef\xbb\xbf")  # Files saved on Windows begin with a byte order mark.


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise RequestError(f"The body is larger than {MAX_BODY_BYTES} bytes.", status=413, code="request_too_large")
