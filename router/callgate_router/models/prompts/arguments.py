"""Reading the arguments of a call in the history."""

from typing import Any

import msgspec

from callgate_router.core.request import PastCall

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_decode_string = msgspec.json.Decoder(str).decode


def arguments_text(call: PastCall) -> str:
    """Return the arguments' JSON. Some clients encode it a second time, as a JSON string."""
    if not call.arguments.startswith('"'):
        return call.arguments
    try:
        return _decode_string(call.arguments)
    except msgspec.DecodeError:
        return call.arguments


def decode_arguments(call: PastCall) -> dict[str, Any]:
    """Return a past call's arguments, or none if they are not a JSON object.

    A call that was cut short stays in the history, and must not fail every later request.
    """
    try:
        return _decode_object(arguments_text(call))
    except (msgspec.DecodeError, RecursionError):
        return {}
