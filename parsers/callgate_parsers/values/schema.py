"""What a JSON Schema says about the type of a value. It reads any schema, however wrong, without raising."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

Kinds = frozenset[str]
ANY_KIND: Kinds = frozenset(("string", "integer", "number", "boolean", "null", "array", "object"))

_KIND_OF = {
    str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null", list: "array", dict: "object",
}  # fmt: skip
_ALIASES = {kind.__name__: name for kind, name in _KIND_OF.items()} | {name: name for name in ANY_KIND}


def kind_of(value: object) -> str:
    return _KIND_OF.get(type(value), "string")


def follow(root: object, reference: str) -> Any:
    """The part of `root` that a `$ref` points to, or None. Nothing outside the schema is ever fetched."""
    start, *steps = reference.split("/")
    node = root if start == "#" else None
    for step in steps:
        step = unquote(step).replace("~1", "/").replace("~0", "~")
        if isinstance(node, list):
            node = {str(place): each for place, each in enumerate(node)}
        node = node.get(step) if isinstance(node, dict) else None
    return node


class Schema:
    """Every alternative that may describe one value, through `$ref`, `anyOf`, `oneOf` and `allOf`."""

    def __init__(self, root: object, nodes: Iterable[object] | None = None) -> None:
        self._root = root
        self._nodes = list(self._expand([root] if nodes is None else list(nodes)))

    def _expand(self, waiting: list[object]) -> Iterator[dict[str, Any]]:
        seen = set()
        while waiting:
            node = waiting.pop()
            if isinstance(node, dict) and id(node) not in seen:
                seen.add(id(node))
                yield node
                if isinstance(reference := node.get("$ref"), str):
                    waiting.append(follow(self._root, reference))
                waiting += [each for key in ("anyOf", "oneOf", "allOf") for each in _listed(node.get(key))]

    def member(self, key: str) -> "Schema":
        tables = [table for node in self._nodes if isinstance(table := node.get("properties"), dict)]
        declared = [table[key] for table in tables if key in table]
        return Schema(self._root, declared or [node.get("additionalProperties") for node in self._nodes])

    def item(self) -> "Schema":
        keys = ("items", "prefixItems")
        return Schema(self._root, [each for node in self._nodes for key in keys for each in _listed(node.get(key))])

    @property
    def kinds(self) -> Kinds:
        kinds = {kind for node in self._nodes for kind in declared_kinds(node)}
        if kinds and any(node.get("nullable") is True for node in self._nodes):
            kinds.add("null")
        return frozenset(kinds | {"integer"} if "number" in kinds else kinds) or ANY_KIND


def declared_kinds(node: dict[str, Any]) -> list[str]:
    if named := [_ALIASES[name] for name in map(str, _listed(node.get("type"))) if name in _ALIASES]:
        return named
    if "const" in node or "enum" in node:
        return [kind_of(value) for value in ([node["const"]] if "const" in node else _listed(node["enum"]))]
    return [kind for key, kind in (("properties", "object"), ("items", "array")) if key in node]


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
