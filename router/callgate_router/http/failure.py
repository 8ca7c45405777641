"""An error as an HTTP response, in the shape of the API that was asked."""

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from callgate_router.apis.anthropic.errors import error_payload
from callgate_router.apis.openai.envelope import error_body
from callgate_router.errors import RequestError
from callgate_router.metrics import Metrics

_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


async def error_response(metrics: Metrics, request: Request, cause: Exception) -> Response:
    error, path = _as_error(request, cause), request.scope["path"]
    if not path.startswith("/health"):
        metrics.refused(tenant.name if (tenant := request.scope.get("tenant")) else "", error)
    if path == "/v1/responses" and error.param == "messages":
        error.param = "input"
    anthropic = path.startswith("/v1/messages") or "anthropic-version" in request.headers
    body = msgspec.json.encode(error_payload(error)) if anthropic else error_body(error)
    return Response(body, error.status, _HEADERS.get(error.status, {}) | error.headers, "application/json")


def _as_error(request: Request, cause: Exception) -> RequestError:
    if isinstance(cause, RequestError):
        return cause
    if not isinstance(cause, HTTPException):
        return RequestError("The server failed to handle the request.", status=500)
    error = RequestError(f"{cause.detail}: {request.method} {request.scope['path'][:200]}", status=cause.status_code)
    error.headers |= cause.headers or {}
    return error
