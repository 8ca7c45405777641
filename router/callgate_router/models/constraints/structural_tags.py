"""Reading a client's own xgrammar structural tag."""

from collections.abc import Iterator
from typing import Any

from callgate_parsers.grammar import elements
from callgate_parsers.grammar.elements import Element
from callgate_parsers.grammar.rules import SchemaError


def tag_element(tag: dict[str, Any]) -> Element:
    """Return the element of a tag, which has a `format`, or in its older form `structures`."""
    if isinstance(tag.get("format"), dict):
        return dict(tag["format"])
    try:
        tags = [_structure_element(structure) for structure in tag["structures"]]
        return {"type": "triggered_tags", "triggers": tag["triggers"], "tags": tags}
    except (KeyError, TypeError):
        raise SchemaError(
            "it needs a `format`, or `triggers` and `structures` with `begin`, `schema` and `end`"
        ) from None


def patterns_in(node: object) -> Iterator[tuple[str, Element]]:
    """Yield each pattern or EBNF grammar within an element, with an element that has only that."""
    if isinstance(node, list):
        for item in node:
            yield from patterns_in(item)
    elif isinstance(node, dict):
        match node:
            case {"type": "regex", "pattern": str(pattern)}:
                yield pattern, elements.regex(pattern)
            case {"type": "grammar", "grammar": str(grammar)}:
                yield grammar, elements.ebnf(grammar)
            case {"pattern": str(pattern)}:
                yield pattern, elements.json_value({"type": "string", "pattern": pattern})
        yield from patterns_in(list(node.values()))


def _structure_element(structure: dict[str, Any]) -> Element:
    return {
        "type": "tag",
        "begin": structure["begin"],
        "content": elements.json_value(structure["schema"]),
        "end": structure["end"],
    }
