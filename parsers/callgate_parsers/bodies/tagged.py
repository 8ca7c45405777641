"""The body in which each argument has a tag of its own: `f><parameter=n>3</parameter>`.

The values are raw text, which makes this the hardest body to read. A value does not show its type,
so the tool's schema supplies it (see `values/raw.py`). And a value usually has no escapes, so it
can contain its own end marker, as when a model writes a file about tool calls.

`tag_reader.py` reads such a body, with `tag_finder.py` and `tag_value.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from callgate_parsers.bodies.run_markers import RunMarkers
from callgate_parsers.bodies.tag import Tag
from callgate_parsers.bodies.tag_finder import TagFinder
from callgate_parsers.bodies.tag_reader import TagReader
from callgate_parsers.core.cursor import Cursor, Reading
from callgate_parsers.core.markers import atoms, fill
from callgate_parsers.core.schema import json_type_of
from callgate_parsers.core.writers import CallWriter
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.members import array_items, object_members
from callgate_parsers.grammar.rules import Rule, Rules
from callgate_parsers.grammar.strings import raw_string
from callgate_parsers.values.json_literals import JSON
from callgate_parsers.values.literal_grammar import MAX_NESTING, LiteralGrammar
from callgate_parsers.values.python_literals import PYTHON

# For each value of `Tag.escapes`, the characters that a grammar keeps out of a string.
_NEEDS_ESCAPE = {"": "", "json": '"\\\\', "xml": "<&"}


@dataclass(frozen=True)
class Tagged:
    """A body that is written as `NAME infix tag (separator tag)*`, with a tag for each argument.

    There are several `tags` if the markers depend on the value, as when only strings get
    `string="true"`.
    """

    infix: str
    tags: tuple[Tag, ...]
    separator: str = ""
    # Whether the template writes `True`, `None` and lists as Python does, not as JSON.
    python: bool = False
    # If this is set, objects and arrays are tags within tags, and an array's items have this key.
    item_key: str = ""
    # Whether the template writes keys in alphabetical order.
    sorts_keys: bool = False
    opening = ""
    is_translated = True

    @cached_property
    def longest_first(self) -> list[Tag]:
        """The tags in the order to try them, since one's markers can begin with another's."""
        return sorted(self.tags, key=lambda tag: -len(tag.start + tag.assign))

    @cached_property
    def after_name(self) -> tuple[str, ...]:
        """The markers of which one follows the name of a call that has arguments."""
        return (self.infix,) if atoms(self.infix) else tuple(tag.start for tag in self.tags)

    def tags_for(self, json_type: str) -> list[Tag]:
        """Return the tags in which a value of this type can be written."""
        return [tag for tag in self.tags if json_type in tag.kinds] or [self.tags[0]]

    def read(self, cursor: Cursor, call: CallWriter, run: RunMarkers) -> Reading[None]:
        return TagReader(TagFinder(self, cursor, call, run)).read()

    def write(self, arguments: Mapping[str, Any], **fields: str) -> str:
        return fields["name"] + fill(self.infix, **fields) + self._write_container(arguments)

    def _write_container(self, container: Mapping[str, Any] | list[Any]) -> str:
        if isinstance(container, list):
            members = [(self.item_key, item) for item in container]
        else:
            members = list(container.items())
        if self.sorts_keys:
            members.sort(key=lambda member: member[0].lower())
        return self.separator.join(self._write_member(key, value) for key, value in members)

    def _write_member(self, key: str, value: object) -> str:
        # If strings have several tags, the last is the one that protects markup, such as CDATA.
        tags = self.tags_for(json_type_of(value))
        has_symbols = isinstance(value, str) and not value.replace(" ", "").isalnum()
        tag = tags[-1] if has_symbols else tags[0]
        if isinstance(value, str):
            text = tag.escaped(value)
        elif self.item_key and isinstance(value, dict | list):
            text = self._write_container(value)
        else:
            literals = PYTHON if self.python else JSON
            text = tag.escaped(literals.dump(value))
        return tag.start + key + fill(tag.assign, key=key) + text + fill(tag.end, key=key)

    def grammar(self, name: str, rules: Rules) -> elements.Element:
        members = _TagGrammar(self, rules).members(rules.root, depth=0)
        return elements.sequence(name, elements.marker(self.infix, name=name), members)


class _TagGrammar:
    """Builds the grammar of one tool's tags."""

    def __init__(self, body: Tagged, rules: Rules) -> None:
        self._body = body
        self._rules = rules

    def members(self, rule: Rule, depth: int) -> elements.Element:
        """Return the grammar of an object's tags, which stand within `depth` other tags."""
        return object_members(
            rule,
            self._rules,
            member=partial(self._member, depth=depth),
            separator=self._body.separator,
            sort_keys=self._body.sorts_keys,
        )

    def _member(self, key: str | None, rule: Rule, depth: int) -> elements.Element:
        """Return the grammar of one tag, with an option for each type and each tag of that type."""
        fields = {} if key is None else {"key": key}
        options = []
        for branch in self._rules.branches(rule):
            for tag in self._body.tags_for(branch["type"]):
                if branch["type"] == "string":
                    value = _string_grammar(branch, tag, end=fill(tag.end, **fields))
                else:
                    value = self._other_value(branch, depth)
                option = elements.sequence(
                    tag.start,
                    elements.WORD if key is None else key,
                    elements.marker(tag.assign, **fields),
                    value,
                    elements.marker(tag.end, **fields),
                )
                options.append(option)
        return elements.either(*options)

    def _other_value(self, rule: Rule, depth: int) -> elements.Element:
        """Return the grammar of a value that is not a string."""
        body = self._body
        is_nested = body.item_key and rule["type"] in ("array", "object")
        if not is_nested and body.python:
            return LiteralGrammar(PYTHON, self._rules).value(rule)
        if not is_nested or depth >= MAX_NESTING or "enum" in rule or "prefixItems" in rule:
            return self._rules.json(rule)
        if rule["type"] == "object":
            return self.members(rule, depth + 1)
        item = self._member(body.item_key, rule.get("items", {}), depth + 1)
        return array_items(rule, item, body.separator)


def _string_grammar(rule: Rule, tag: Tag, end: str) -> elements.Element:
    if "enum" in rule:
        return elements.either(*map(tag.escaped, rule["enum"]))
    return raw_string(rule, end, forbidden=_NEEDS_ESCAPE[tag.escapes])
