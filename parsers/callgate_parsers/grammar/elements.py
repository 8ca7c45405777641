"""The elements of a structural tag. Wherever one is taken, a string stands for itself."""

from collections.abc import Iterable, Mapping
from typing import Any

from callgate_parsers.markers import PLACEHOLDER, fill

Element = dict[str, Any]

# Small models that are made to write JSON can go on writing whitespace for ever.
_MOST_SPACES = 40


def text(value: "Element | str") -> Element:
    return {"type": "const_string", "value": value} if isinstance(value, str) else value


def regex(pattern: str) -> Element:
    return {"type": "regex", "pattern": pattern}


def json_value(schema: Mapping[str, Any]) -> Element:
    return {"type": "json_schema", "json_schema": schema, "max_whitespace_cnt": _MOST_SPACES}


def free_text(*excluded: str) -> Element:
    return {"type": "any_text", "excludes": list(excluded)}


def sequence(*parts: Element | str) -> Element:
    """Nested sequences are flattened and neighbouring strings joined, so a fixed beginning is the first element."""
    flat: list[Element] = []
    for part in (inner for outer in map(text, parts) for inner in steps(outer)):
        if part["type"] == "const_string" and flat and flat[-1]["type"] == "const_string":
            flat[-1] = text(flat[-1]["value"] + part["value"])
        elif part != text(""):
            flat.append(part)
    return {"type": "sequence", "elements": flat} if len(flat) > 1 else flat[0] if flat else text("")


def steps(element: Element) -> list[Element]:
    return element["elements"] if element["type"] == "sequence" else [element]


def either(*options: Element | str) -> Element:
    return {"type": "or", "elements": list(map(text, options))} if len(options) > 1 else text(options[0])


def optional(*parts: Element | str) -> Element:
    return repeat(sequence(*parts), 0, 1)


def repeat(element: Element, least: int = 0, most: int | None = None) -> Element:
    if most == 0 or element == text(""):
        return text("")
    if least == 0 and most in (None, 1):
        return {"type": "optional" if most else "star", "content": element}
    return {"type": "repeat", "min": least, "max": -1 if most is None else most, "content": element}


def separated(item: Element, separator: str, least: int = 0, most: int | None = None) -> Element:
    if most == 0:
        return text("")
    more = repeat(sequence(separator, item), max(least - 1, 0), None if most is None else most - 1)
    return sequence(item, more) if least else optional(item, more)


def dispatch(rules: Iterable[tuple[str, Element]], excluded: Iterable[str]) -> Element:
    """Free text in which each trigger must be followed by its element."""
    return {"type": "dispatch", "rules": [list(rule) for rule in rules], "excludes": list(excluded)}


WORD = regex(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
SPACE = regex(r"[ \n]{0,16}")
_VARYING = {"{id}": regex(r"[A-Za-z0-9]{9}"), "{index}": regex(r"[0-9]{1,4}"), "{name}": WORD, "{key}": WORD}


def marker(written: str, **fields: str) -> Element:
    parts = PLACEHOLDER.split(written)
    return sequence(
        *(_VARYING.get(part, part) if fill(part, **fields) == part else fill(part, **fields) for part in parts)
    )
