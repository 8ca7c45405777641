"""The elements of a grammar, which are the nodes of an xgrammar structural tag.

They combine as the parts of a regular expression do. `sequence`, `either` and `optional` also take
plain strings, which stand for themselves:

    sequence("days=", either("1", "2"), optional(" "))
"""

from collections.abc import Iterable, Mapping
from typing import Any

from callgate_parsers.core.markers import PLACEHOLDER, fill

Element = dict[str, Any]

# Without a limit, a small model that is made to write JSON can write whitespace for ever.
_MAX_JSON_WHITESPACE = 40
_UNBOUNDED = -1  # xgrammar's `max` for a repeat with no limit.


def text(value: Element | str) -> Element:
    """Return the element for exactly this string. An element is returned as it is."""
    return {"type": "const_string", "value": value} if isinstance(value, str) else value


def regex(pattern: str) -> Element:
    return {"type": "regex", "pattern": pattern}


def ebnf(grammar: str) -> Element:
    return {"type": "grammar", "grammar": grammar}


def json_value(schema: Mapping[str, Any]) -> Element:
    """Return the element for any JSON text that fits the schema."""
    return {
        "type": "json_schema",
        "json_schema": schema,
        "max_whitespace_cnt": _MAX_JSON_WHITESPACE,
    }


def free_text(*excluded: str) -> Element:
    """Return the element for any text that contains none of the excluded strings."""
    return {"type": "any_text", "excludes": list(excluded)}


def sequence(*parts: Element | str) -> Element:
    """Return the element for the parts one after another. With no parts, that is the empty text.

    Nested sequences are flattened and neighbouring strings are joined, so that all the fixed text
    at the beginning is in the first step. `fixed_prefix` relies on that.
    """
    flat: list[Element] = []
    for part in parts:
        for step in steps(text(part)):
            if step["type"] == "const_string" and flat and flat[-1]["type"] == "const_string":
                flat[-1] = text(flat[-1]["value"] + step["value"])
            elif step != text(""):
                flat.append(step)
    if not flat:
        return text("")
    if len(flat) == 1:
        return flat[0]
    return {"type": "sequence", "elements": flat}


def steps(element: Element) -> list[Element]:
    """Return the parts of a sequence. Any other element is its own only part."""
    return element["elements"] if element["type"] == "sequence" else [element]


def fixed_prefix(element: Element) -> str:
    """Return the fixed text that is the element's first step, or "" if that step can vary."""
    prefix: str = steps(element)[0].get("value", "")
    return prefix


def either(*options: Element | str) -> Element:
    """Return the element for any one of the options. There must be at least one."""
    if len(options) > 1:
        return {"type": "or", "elements": list(map(text, options))}
    return text(options[0])


def optional(*parts: Element | str) -> Element:
    """Return the element for all of the parts in order, or none of them."""
    return repeat(sequence(*parts), least=0, most=1)


def repeat(element: Element, least: int = 0, most: int | None = None) -> Element:
    """Return the element for `least` to `most` repeats. If `most` is None, there is no limit."""
    if most == 0 or element == text(""):
        return text("")
    if least == 0 and most == 1:
        return {"type": "optional", "content": element}
    if least == 0 and most is None:
        return {"type": "star", "content": element}
    limit = _UNBOUNDED if most is None else most
    return {"type": "repeat", "min": least, "max": limit, "content": element}


def separated(item: Element, separator: str, least: int = 0, most: int | None = None) -> Element:
    """Return the element for `least` to `most` items, with the separator between them."""
    if most == 0:
        return text("")
    later_items = repeat(
        sequence(separator, item),
        least=max(least - 1, 0),
        most=None if most is None else most - 1,
    )
    return sequence(item, later_items) if least else optional(item, later_items)


def dispatch(triggers: Iterable[tuple[str, Element]]) -> Element:
    """Return the element for free text in which each trigger must be followed by its element."""
    return {"type": "dispatch", "rules": [list(pair) for pair in triggers], "excludes": []}


WORD = regex(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
SPACE = regex(r"[ \n]{0,16}")
_PLACEHOLDER_GRAMMARS = {
    "{id}": regex(r"[A-Za-z0-9]{9}"),
    "{index}": regex(r"[0-9]{1,4}"),
    "{name}": WORD,
    "{key}": WORD,
}


def marker(spelling: str, **values: str) -> Element:
    """Return the element for a marker. The model fills the placeholders that `values` do not."""
    parts: list[Element | str] = []
    for part in PLACEHOLDER.split(spelling):
        filled = fill(part, **values)
        if filled == part and part in _PLACEHOLDER_GRAMMARS:
            parts.append(_PLACEHOLDER_GRAMMARS[part])
        else:
            parts.append(filled)
    return sequence(*parts)
