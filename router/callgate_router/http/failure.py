"""An error as an HTTP response."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from callgate_router.apis.openai.envelope import error_body
from callgate_router.errors import RequestError

_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


def error_response(error: RequestError) -> Response:
    return Response(error_body(error), error.status, _HEADERS.get(error.status, {}) | error.headers, "application/json")


async def handle_exception(request: Request, cause: Exception) -> Response:
    match cause:
        case RequestError():
            error = cause
        case HTTPException():
            error = RequestError(f"{cause.detail}: {request.method} {request.url.path[:200]}", status=cause.status_code)
            error.headers |= cause.headers or {}
        case _:
            error = RequestError("The server failed to handle the request.", status=500)
    return error_response(error)
