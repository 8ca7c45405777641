"""Finding which JSON types a tool's schema allows for a value.

Some formats write values as bare text, so only the schema says whether `7` is a number or a string.
The schema comes from a client and may be wrong in any way. Nothing here raises on it: where it
says nothing that makes sense, every type is allowed.

This runs while tokens stream, so the work for one value has a limit, however large the schema is.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any
from urllib.parse import unquote

JsonTypes = frozenset[str]
"""A set of JSON Schema's type names."""

_JSON_TYPE_OF_CLASS = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}
ALL_TYPES: JsonTypes = frozenset(_JSON_TYPE_OF_CLASS.values())

# A schema's `type` may also be spelled as Python does, as in "str" or "dict".
_TYPE_NAMES = {name: name for name in ALL_TYPES}
_TYPE_NAMES |= {cls.__name__: name for cls, name in _JSON_TYPE_OF_CLASS.items()}

_MAX_NODES = 256  # For one value. With more alternatives than this, it may have any type.
_MAX_REFERENCE_LENGTH = 512


class Schema:
    """The part of a JSON Schema that describes one value.

    It holds every node that may apply to the value, through `$ref`, `anyOf`, `oneOf` and `allOf`,
    and allows whatever any of them allows.
    """

    def __init__(self, root: object, nodes: Iterable[object] | None = None) -> None:
        """`root` is the whole schema. `nodes` are the parts of it meant, by default the root."""
        self._root = root
        self._nodes = self._expand([root] if nodes is None else list(nodes))

    def _expand(self, pending: list[object]) -> list[dict[str, Any]]:
        """Return the nodes and all that they refer to, once each, since references can loop."""
        only = pending[0] if len(pending) == 1 else None
        if isinstance(only, dict) and only.keys().isdisjoint(("$ref", "anyOf", "oneOf", "allOf")):
            return [only]  # For speed, since most values have just one node.
        nodes: dict[int, dict[str, Any]] = {}
        for _ in range(_MAX_NODES + 1):
            if not pending:
                return list(nodes.values())
            if len(pending) > _MAX_NODES:
                break
            node = pending.pop()
            if not isinstance(node, dict) or id(node) in nodes:
                continue
            nodes[id(node)] = node
            reference = node.get("$ref")
            if isinstance(reference, str) and len(reference) <= _MAX_REFERENCE_LENGTH:
                pending.append(resolve_reference(self._root, reference))
            for keyword in ("anyOf", "oneOf", "allOf"):
                if keyword in node:
                    pending += _first_items(node[keyword])
        return []

    @property
    def lists_keys(self) -> bool:
        """Whether this is an object that declares its keys, and does not invite others."""
        has_properties = any(isinstance(node.get("properties"), dict) for node in self._nodes)
        return has_properties and not any(node.get("additionalProperties") for node in self._nodes)

    @property
    def required(self) -> list[str]:
        """The keys that this object must have, as far as that is the same for all alternatives."""
        if any("anyOf" in node or "oneOf" in node for node in self._nodes):
            return []
        keys = [key for node in self._nodes for key in _first_items(node.get("required"))]
        return [key for key in keys[:_MAX_NODES] if isinstance(key, str)]

    def declares(self, key: str) -> bool:
        for node in self._nodes:
            properties = node.get("properties")
            if isinstance(properties, dict) and key in properties:
                return True
        return False

    def member(self, key: str) -> "Schema":
        """Return the schema of this object's value under `key`."""
        declared = []
        for node in self._nodes:
            properties = node.get("properties")
            if isinstance(properties, dict) and key in properties:
                declared.append(properties[key])
        if declared:
            return Schema(self._root, declared)
        return Schema(self._root, [node.get("additionalProperties") for node in self._nodes])

    def item(self) -> "Schema":
        """Return the schema of any item of this array."""
        items = []
        for node in self._nodes:
            items += _first_items(node.get("items"))
            items += _first_items(node.get("prefixItems"))
        return Schema(self._root, items)

    @property
    def types(self) -> JsonTypes:
        """The types that the value may have."""
        types = set()
        for node in self._nodes:
            types.update(declared_types(node, max_enum_values=_MAX_NODES))
        if not types:
            return ALL_TYPES
        if any(node.get("nullable") is True for node in self._nodes):
            types.add("null")
        if "number" in types:
            types.add("integer")
        return frozenset(types)


def json_type_of(value: object) -> str:
    return _JSON_TYPE_OF_CLASS.get(type(value), "string")


def declared_types(node: dict[str, Any], max_enum_values: int | None = None) -> list[str]:
    """Return the types that one node names in `type`, or else implies by its other keywords."""
    names = _as_list(node.get("type"))[: len(_TYPE_NAMES)]
    if named := [_TYPE_NAMES[name] for name in names if type(name) is str and name in _TYPE_NAMES]:
        return named
    if "const" in node:
        return [json_type_of(node["const"])]
    if "enum" in node:
        return [json_type_of(value) for value in islice(_as_list(node["enum"]), max_enum_values)]
    implied = []
    if "properties" in node:
        implied.append("object")
    if "items" in node:
        implied.append("array")
    return implied


def resolve_reference(root: object, reference: str) -> Any:
    """Return the part of `root` that a `$ref` points to, or None. Nothing is ever fetched."""
    document, *steps = reference.split("/")
    node = root if document == "#" else None
    for step in steps:
        key = unquote(step).replace("~1", "/").replace("~0", "~")  # JSON Pointer's escapes.
        if isinstance(node, list):
            is_index = key.isdecimal() and len(key) < 10 and int(key) < len(node)
            node = node[int(key)] if is_index else None
        elif isinstance(node, dict):
            node = node.get(key)
        else:
            return None
    return node


def _first_items(value: object) -> list[Any]:
    """Return enough of a list of schemas to show whether it has too many."""
    return _as_list(value)[: _MAX_NODES + 1]


def _as_list(value: object) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
