"""How much work a schema can make of one value. A few dozen references that each name another twice make years of it,
and a check cannot be interrupted."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from callgate_parsers.grammar.rules import SchemaError

_ONE = ("not", "if", "then", "else", "items", "additionalItems", "contains", "additionalProperties", "propertyNames")
_ALL = (*_ONE, "unevaluatedItems", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "prefixItems")
_MAPPED = ("patternProperties", "dependentSchemas", "dependencies")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


def check_cost(root: Any) -> int:
    """At most how many of its parts apply to one part of a value. The validator remembers what recursion has seen."""
    costs: dict[int, int] = {}

    def cost(schema: Any) -> int:
        if not isinstance(schema, dict):
            return 1
        if id(schema) not in costs:
            costs[id(schema)] = 1
            if schema is not root and isinstance(schema.get("$id"), str) and "$defs" in schema:
                raise SchemaError("an inner `$id` with `$defs` of its own is not supported")
            one_property = max(map(cost, _values(schema.get("properties"))), default=0)
            costs[id(schema)] = 1 + one_property + sum(map(cost, _applied(schema, root)))
        return costs[id(schema)]

    return cost(root)


def _applied(schema: dict[str, Any], root: Any) -> Iterator[Any]:
    for key, value in schema.items():
        if key in _ALL:
            yield from value if isinstance(value, list) else [value]
        elif key in _MAPPED:
            yield from _values(value)
        elif key in _REFERENCES:
            yield _target(str(value), root)


def _values(mapping: Any) -> list[Any]:
    return list(mapping.values()) if isinstance(mapping, dict) else []


def _target(reference: str, root: Any) -> Any:
    head, *steps = unquote(reference).split("/")
    try:
        found = {"#": root}[head]
        for step in steps:
            found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        raise SchemaError(f"the reference {reference[:100]!r} is not a pointer into the schema") from None
    return found
