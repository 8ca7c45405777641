"""An error in Anthropic's shape."""

from callgate_router.apis.wire import Json
from callgate_router.errors import RequestError

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
}


def error_payload(error: RequestError) -> Json:
    message = error.message
    if error.overflow:  # Claude Code looks for this wording, and then shortens its history.
        prompt, context = error.overflow
        room = context - 1 if prompt == context else context
        message = f"prompt is too long: {prompt} tokens > {room} maximum" if prompt > room else message
    return {"type": "error", "error": {"type": _TYPES.get(error.status, "invalid_request_error"), "message": message}}
