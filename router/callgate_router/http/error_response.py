"""The HTTP response for an error, in the shape of the API that the client called."""

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from callgate_router.accounting.endings import ending_of
from callgate_router.accounting.metrics import Metrics, RequestLabels
from callgate_router.accounting.request_accounting import new_request_id
from callgate_router.apis.anthropic.errors import error_payload
from callgate_router.apis.openai.errors import error_body
from callgate_router.core.errors import RequestError

_HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}
_MAX_SHOWN_PATH_LENGTH = 200


async def error_response(metrics: Metrics, request: Request, cause: Exception) -> Response:
    """Return the response for any exception, and record the refusal unless it is a probe's."""
    error = _as_request_error(request, cause)
    path = request.scope["path"]
    accounting = request.scope.get("accounting")
    if accounting:
        await accounting.close(ending_of(error))
    if not path.startswith("/health"):
        tenant = request.scope.get("tenant")
        without_model = RequestLabels(tenant=tenant.name if tenant else "")
        metrics.count_refusal(accounting.labels if accounting else without_model, error)
    headers = accounting.headers if accounting else {"request-id": new_request_id()}
    if path == "/v1/responses" and error.param == "messages":
        error.param = "input"  # That is the Responses API's name for the conversation.
    is_anthropic = path.startswith("/v1/messages") or "anthropic-version" in request.headers
    body = msgspec.json.encode(error_payload(error)) if is_anthropic else error_body(error)
    return Response(
        body,
        status_code=error.status,
        headers=headers | _HEADERS_BY_STATUS.get(error.status, {}) | error.headers,
        media_type="application/json",
    )


def _as_request_error(request: Request, cause: Exception) -> RequestError:
    if isinstance(cause, RequestError):
        return cause
    if isinstance(cause, HTTPException):  # Starlette's own, such as for an unknown path.
        path = request.scope["path"][:_MAX_SHOWN_PATH_LENGTH]
        error = RequestError(f"{cause.detail}: {request.method} {path}", status=cause.status_code)
        error.headers |= cause.headers or {}
        return error
    return RequestError("The server failed to handle the request.", status=500)
