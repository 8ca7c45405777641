"""Writes errors as OpenAI's API does."""

from msgspec.json import encode

from callgate_router.core.errors import RequestError

_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


def error_body(error: RequestError) -> bytes:
    """Return the JSON of an error, in the shape of OpenAI's API."""
    if error.status >= 500:
        error_type = "server_error"
    elif error.code == "insufficient_quota":
        error_type = error.code
    else:
        error_type = _ERROR_TYPES.get(error.status, "invalid_request_error")
    fields = {
        "message": error.message,
        "type": error_type,
        "param": error.param,
        "code": error.code,
    }
    return encode({"error": fields})
