"""Writes an error in the shape of Anthropic's API."""

from callgate_router.apis.serializer import Json
from callgate_router.core.errors import RequestError

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
}


def error_payload(error: RequestError) -> Json:
    """Return the body of an error response, which is also the payload of a stream's error event."""
    error_type = _ERROR_TYPES.get(error.status, "invalid_request_error")
    return {"type": "error", "error": {"type": error_type, "message": _message(error)}}


def _message(error: RequestError) -> str:
    """Return the error's own message, or Anthropic's wording if the prompt is too long.

    Claude Code looks for that wording, and then shortens its history.
    """
    if not error.overflow:
        return error.message
    prompt_tokens, context_length = error.overflow
    if prompt_tokens < context_length:
        return error.message
    # A prompt that fills the context exactly is too long as well, since the reply needs a token.
    maximum = min(context_length, prompt_tokens - 1)
    return f"prompt is too long: {prompt_tokens} tokens > {maximum} maximum"
