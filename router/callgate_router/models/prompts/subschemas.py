"""Going through the schemas that a JSON Schema holds. It may be wrong in any way."""

from collections.abc import Callable
from typing import Any

DEFINITIONS = ("$defs", "definitions")
_SUBSCHEMA_KEYWORDS_BY_NAME = frozenset(
    {"properties", "patternProperties", "dependentSchemas", *DEFINITIONS}
)
# Each of these holds one schema, or a list of them.
SUBSCHEMA_KEYWORDS = frozenset(
    {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"anyOf", "oneOf", "allOf", "not", "if", "then", "else"}
)


def map_subschemas(schema: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """Return a copy with `change` applied to each schema directly inside this one.

    Data, such as a `default`, stays the same even if it looks like a schema.
    """
    changed = dict(schema)
    for keyword, value in schema.items():
        if keyword in _SUBSCHEMA_KEYWORDS_BY_NAME and isinstance(value, dict):
            changed[keyword] = {name: change(each) for name, each in value.items()}
        elif keyword in SUBSCHEMA_KEYWORDS:
            changed[keyword] = (
                list(map(change, value)) if isinstance(value, list) else change(value)
            )
    return changed
