"""Writing out a schema's local `$ref`s, for templates that show only what is written in place."""

from typing import Any

import msgspec

from callgate_parsers.core.schema import resolve_reference
from callgate_parsers.templates.conventions import Json
from callgate_router.models.prompts.subschemas import DEFINITIONS, map_subschemas

# Definitions that each use the next one twice would double the size at every step.
_MAX_GROWTH = 4
_ALWAYS_ALLOWED_BYTES = 4096
_MAX_DEPTH = 32


class _TooLarge(Exception):
    """The schema would grow too much, or become too deep."""


def inline_references(schema: Json) -> Json | None:
    """Return the schema with its references written out, or None if that is too large."""
    try:
        inlined: Json = _Inliner(schema).inline(schema, inside=(id(schema),), depth=0)
    except _TooLarge:
        return None
    return inlined


class _Inliner:
    """Writes out the references of one schema, and counts the bytes that this adds."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._bytes_left = _ALWAYS_ALLOWED_BYTES + _MAX_GROWTH * _size(root)

    def inline(self, schema: Any, inside: tuple[int, ...], depth: int) -> Any:
        """`inside` has the identities of the definitions that are being written out around it."""
        if not isinstance(schema, dict):
            return schema
        if depth > _MAX_DEPTH:
            raise _TooLarge
        reference = schema.get("$ref")
        target = resolve_reference(self._root, reference) if isinstance(reference, str) else None
        left_out = (*DEFINITIONS, "$ref") if isinstance(target, dict) else DEFINITIONS
        own = {keyword: value for keyword, value in schema.items() if keyword not in left_out}
        own = map_subschemas(own, lambda each: self.inline(each, inside, depth + 1))
        if not isinstance(target, dict):
            return own
        if id(target) in inside:
            target = _recursion_mark(target)
        self._bytes_left -= _size(target)
        if self._bytes_left < 0:
            raise _TooLarge
        return _combine(self.inline(target, (*inside, id(target)), depth + 1), own)


def _recursion_mark(target: Json) -> Json:
    """Return what stands for a definition inside itself."""
    type = "array" if target.get("type") == "array" else "object"
    return {"type": type, "description": f"Recursive: the same shape as the {type} around it."}


def _combine(target: Json, own: Json) -> Json:
    """Return a reference's target, with the keywords that stand beside the reference."""
    combined = target | own
    if isinstance(target.get("properties"), dict) and isinstance(own.get("properties"), dict):
        combined["properties"] = target["properties"] | own["properties"]
    if isinstance(target.get("required"), list) and isinstance(own.get("required"), list):
        combined["required"] = target["required"] + own["required"]
    return combined


def _size(schema: Json) -> int:
    return len(msgspec.json.encode(schema))
