"""Whether a call's arguments bear out a guess at what the model meant.

This is not validation. It looks only for the traces of a wrong guess: a key that is missing, one
that is in the wrong place, or a value of the wrong type.
"""

import json
from typing import Any

from callgate_parsers.core.schema import Schema, json_type_of

_MAX_CHECKED_VALUES = 64  # This runs while tokens stream.
_USUAL_WRAPPERS = ("arguments", "parameters")


def fits(arguments: Any, schema: Schema) -> bool:
    """Return whether decoded arguments have the keys and the types that the schema declares."""
    if not isinstance(arguments, dict):
        return False
    pending: list[tuple[Any, Schema]] = [(arguments, schema)]
    for _ in range(_MAX_CHECKED_VALUES):
        if not pending:
            break
        value, part = pending.pop(0)
        if json_type_of(value) not in part.types:
            return False
        if isinstance(value, list):
            pending += [(item, part.item()) for item in value[:2]]
        elif isinstance(value, dict):
            keys = list(value)[:_MAX_CHECKED_VALUES]
            undeclared = [key for key in keys if not part.declares(key)]
            # An argument that is missing from the top may have ended up inside another.
            misplaced = any(schema.declares(key) and key not in arguments for key in undeclared)
            lacks_keys = any(key not in value for key in part.required)
            if lacks_keys or misplaced or (undeclared and part.lists_keys):
                return False
            pending += [(value[key], part.member(key)) for key in keys]
    return True


def unwrapped(arguments_json: str, schema: Schema) -> str | None:
    """Return the real arguments, if the model put them all under one undeclared key."""
    arguments = decoded(arguments_json)
    if not isinstance(arguments, dict) or len(arguments) != 1:
        return None
    [(key, inner)] = arguments.items()
    if isinstance(inner, str):
        inner = decoded(inner)
    is_wrapper = key in _USUAL_WRAPPERS or schema.required
    if not (is_wrapper and fits(inner, schema)):
        return None
    # Half a character cannot be encoded for the client, so it stays an escape.
    return json.dumps(inner, ensure_ascii=False).encode(errors="backslashreplace").decode()


def decoded(text: str) -> Any:
    """Return the value of a JSON text, or None if it has none."""
    try:
        return json.loads(text, parse_constant=int)  # `int` raises for NaN and Infinity.
    except (ValueError, RecursionError):
        return None
