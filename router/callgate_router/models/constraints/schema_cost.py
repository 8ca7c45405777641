"""Estimating how much work it takes to validate a value against a schema.

A few dozen references that each name the next one twice make years of work. The sandbox would end
that, but only after the model had written its call. This finds such a schema while the request can
still be refused.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from callgate_parsers.grammar.rules import SchemaError
from callgate_router.models.prompts.subschemas import SUBSCHEMA_KEYWORDS

# The keywords whose value is an object of schemas, all of which may apply at once.
_SCHEMA_MAP_KEYWORDS = ("patternProperties", "dependentSchemas", "dependencies")
_REFERENCE_KEYWORDS = ("$ref", "$dynamicRef", "$recursiveRef")
_MAX_QUOTED_CHARACTERS = 100


def validation_cost(root: Any) -> int:
    """Return an upper bound on how many subschemas apply to any one part of a value."""
    costs: dict[int, int] = {}  # By the `id` of each subschema.

    def cost(schema: Any) -> int:
        if not isinstance(schema, dict):
            return 1
        if id(schema) not in costs:
            # A reference back to this schema counts as 1: the validator remembers what it has seen.
            costs[id(schema)] = 1
            if schema is not root and isinstance(schema.get("$id"), str) and "$defs" in schema:
                raise SchemaError("an inner `$id` with `$defs` of its own is not supported")
            # Each of the `properties` applies to another part of the value, so they do not add up.
            costliest_property = max(map(cost, _values(schema.get("properties"))), default=0)
            own_cost = 1 + costliest_property + sum(map(cost, _subschemas(schema, root)))
            # To learn what is unevaluated, the validator applies the subschemas up to three times.
            has_unevaluated = "unevaluatedProperties" in schema or "unevaluatedItems" in schema
            costs[id(schema)] = 3 * own_cost if has_unevaluated else own_cost
        return costs[id(schema)]

    return cost(root)


def _subschemas(schema: dict[str, Any], root: Any) -> Iterator[Any]:
    """Yield the schemas that this one holds or refers to, other than its `properties`."""
    for keyword, value in schema.items():
        if keyword in SUBSCHEMA_KEYWORDS:
            yield from value if isinstance(value, list) else [value]
        elif keyword in _SCHEMA_MAP_KEYWORDS:
            yield from _values(value)
        elif keyword in _REFERENCE_KEYWORDS:
            yield _resolve_pointer(str(value), root)


def _values(mapping: Any) -> list[Any]:
    return list(mapping.values()) if isinstance(mapping, dict) else []


def _resolve_pointer(reference: str, root: Any) -> Any:
    """Return the part of the schema that a JSON Pointer such as `#/$defs/node` names."""
    document, *steps = unquote(reference).split("/")
    if document != "#":
        raise _not_a_pointer(reference)
    target = root
    try:
        for step in steps:
            if isinstance(target, list):
                target = target[int(step)]
            else:
                target = target[step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        raise _not_a_pointer(reference) from None
    return target


def _not_a_pointer(reference: str) -> SchemaError:
    quoted = repr(reference[:_MAX_QUOTED_CHARACTERS])
    return SchemaError(f"the reference {quoted} is not a pointer into the schema")
