"""Checking a small call against a plain schema on the spot. Most calls are such.

The way to the sandbox and back would cost ten times as much as the check.
"""

from typing import Any

import msgspec

from callgate_router.models.constraints.validation import which_fit

# With only these keywords, a check takes at most the schema's size times the value's.
_PLAIN_KEYWORDS = frozenset((
    "$schema", "title", "description", "default", "type", "enum", "anyOf",
    "properties", "required", "additionalProperties", "items", "minItems", "maxItems",
    "minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum",
))  # fmt: skip
_MAX_VALUES = 64
_MAX_CHARACTERS = 2**14
# The validator compares a number beyond these exactly, which is a thousand times slower.
_SMALLEST, _LARGEST = 2**-20, 2**53


def fits_if_quick(schema: Any, arguments: str) -> bool | None:
    """Whether the arguments fit the schema, or None if that must be found in the sandbox."""
    if len(arguments) > _MAX_CHARACTERS or not (_is_small(schema) and _is_plain(schema)):
        return None
    try:
        is_small = _is_small(msgspec.json.decode(arguments))
    except (ValueError, RecursionError):
        return None
    return which_fit(schema, [arguments])[0] if is_small else None


def _is_small(root: Any) -> bool:
    values, characters = [root], 0
    for value in values:  # The list grows meanwhile.
        if isinstance(value, dict | list) and len(values) + len(value) > _MAX_VALUES:
            return False
        if isinstance(value, dict):
            values += value.values()
            characters += sum(map(len, value))
        elif isinstance(value, list):
            values += value
        elif isinstance(value, str):
            characters += len(value)
        elif value and not _SMALLEST <= abs(value) <= _LARGEST:
            return False
    return characters <= _MAX_CHARACTERS


def _is_plain(schema: Any) -> bool:
    match schema:
        case bool():
            return True
        case dict() if schema.keys() <= _PLAIN_KEYWORDS:
            properties, branches = schema.get("properties", {}), schema.get("anyOf", [])
            choices = schema.get("enum", [])
            if (type(properties), type(branches), type(choices)) != (dict, list, list):
                return False
            if not all(isinstance(choice, str) for choice in choices):
                return False  # Comparing numbers with each of many is slow.
            others = (schema.get("items", True), schema.get("additionalProperties", True))
            return all(map(_is_plain, [*properties.values(), *branches, *others]))
    return False
