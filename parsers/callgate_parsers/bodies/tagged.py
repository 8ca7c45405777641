"""The name, then each value as raw text in a tag of its own, typed by the tool's schema."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from callgate_parsers.bodies.name import read_name
from callgate_parsers.bodies.tag import Tag
from callgate_parsers.cursor import Cursor, Malformed, Reading
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.literals import DEEPEST, literal, members
from callgate_parsers.grammar.rules import Rule, Rules
from callgate_parsers.grammar.strings import raw_string
from callgate_parsers.markers import atoms, fill, leading_space
from callgate_parsers.values.json_literals import JSON
from callgate_parsers.values.python_literals import PYTHON
from callgate_parsers.values.raw import RawValue
from callgate_parsers.values.schema import Schema, kind_of
from callgate_parsers.writers import CallWriter

_DEEPEST_TAG = 32


@dataclass(frozen=True)
class Tagged:
    """`NAME infix tag (separator tag)*`. There are several `tags` if their markers depend on the value."""

    infix: str
    tags: tuple[Tag, ...]
    separator: str = ""
    python: bool = False  # Whether the template writes `True`, `None` and lists as Python does.
    item_key: str = ""  # If set, objects and arrays are tags within tags, and this is the key of an array's items.
    sorts_keys: bool = False
    opening = ""

    def read(self, cursor: Cursor, call: CallWriter, closers: tuple[str, ...]) -> Reading[None]:
        followers = (self.infix,) if atoms(self.infix) else tuple(tag.start for tag in self.tags)
        name = yield from read_name(cursor, call, followers + closers)
        yield from cursor.accept(self.infix)
        call.start(name)
        yield from _Reader(self, cursor, call).container(Schema(call.schemas.get(name)), "{}", closers, 0)

    @cached_property
    def longest_first(self) -> list[Tag]:
        return sorted(self.tags, key=lambda tag: -len(tag.start + tag.assign))

    def write(self, arguments: Mapping[str, Any], **fields: str) -> str:
        return fields["name"] + fill(self.infix, **fields) + self._written(arguments)

    def _written(self, container: Mapping[str, Any] | list[Any]) -> str:
        pairs = [(self.item_key, each) for each in container] if isinstance(container, list) else [*container.items()]
        written = []
        for key, value in sorted(pairs, key=lambda pair: pair[0]) if self.sorts_keys else pairs:
            tags = self._tags_for(kind_of(value))
            tag = tags[-1] if isinstance(value, str) and not value.replace(" ", "").isalnum() else tags[0]
            if self.item_key and isinstance(value, dict | list):
                text = self._written(value)
            else:
                text = tag.escaped(value if isinstance(value, str) else (PYTHON if self.python else JSON).dump(value))
            written.append(tag.start + key + fill(tag.assign, key=key) + text + fill(tag.end, key=key))
        return self.separator.join(written)

    def _tags_for(self, kind: str) -> list[Tag]:
        return [tag for tag in self.tags if kind in tag.kinds] or [self.tags[0]]

    def grammar(self, name: str, rules: Rules) -> elements.Element:
        inside = members(rules.root, rules, partial(self._member, rules, 0), self.separator, self.sorts_keys)
        return elements.sequence(name, elements.marker(self.infix, name=name), inside)

    def _member(self, rules: Rules, depth: int, key: str | None, rule: Rule) -> elements.Element:
        fields = {} if key is None else {"key": key}
        return elements.either(*(
            elements.sequence(
                tag.start,
                elements.WORD if key is None else key,
                elements.marker(tag.assign, **fields),
                self._value(rules, depth, tag, branch, fill(tag.end, **fields)),
                elements.marker(tag.end, **fields),
            )
            for branch in rules.branches(rule)
            for tag in self._tags_for(branch["type"])
        ))  # fmt: skip

    def _value(self, rules: Rules, depth: int, tag: Tag, rule: Rule, end: str) -> elements.Element:
        if rule["type"] == "string":
            if "enum" in rule:
                return elements.either(*map(tag.escaped, rule["enum"]))
            return raw_string(rule, end, {"": "", "json": '"\\\\', "xml": "<&"}[tag.escapes])
        if not self.item_key or rule["type"] not in ("array", "object"):
            return literal(PYTHON, rule, rules) if self.python else rules.json(rule)
        if depth >= DEEPEST or rule.keys() & {"enum", "prefixItems"}:
            return rules.json(rule)
        member = partial(self._member, rules, depth + 1)
        if rule["type"] == "object":
            return members(rule, rules, member, self.separator, self.sorts_keys)
        item = member(self.item_key, rule.get("items", {}))
        return elements.separated(item, self.separator, rule.get("minItems", 0), rule.get("maxItems"))


class _Reader:
    def __init__(self, body: Tagged, cursor: Cursor, call: CallWriter) -> None:
        self._body = body
        self._cursor = cursor
        self._write = call.write

    def container(self, schema: Schema, brackets: str, closers: tuple[str, ...], depth: int) -> Reading[None]:
        """Read tags up to one of `closers`, as the members of an object or the items of an array."""
        cursor = self._cursor
        before = brackets[0]
        while found := (yield from self._next_tag()):
            tag, key = found
            self._write(f"{before}{JSON.dump(key)}: " if brackets == "{}" else before)
            yield from self._value(tag, key, schema.member(key) if brackets == "{}" else schema.item(), closers, depth)
            before = ", "
        starts = tuple(tag.start for tag in self._body.tags)
        cut_in_a_tag = cursor.starved and (cursor.cut or (yield from cursor.sees_any(starts)))
        if closers and (cut_in_a_tag or not (yield from cursor.sees_any(closers))):
            if cursor.starved and cursor.cut:
                cursor.skip_rest()
            raise Malformed
        self._write(brackets[1] if before == ", " else brackets)

    def _next_tag(self) -> Reading[tuple[Tag, str] | None]:
        cursor = self._cursor
        before = cursor.tell()
        cursor.starved = False
        yield from cursor.accept(self._body.separator)
        for tag in self._body.longest_first:
            if key := (yield from tag.read_key(cursor)):
                return tag, key
        cursor.seek(before)
        return None

    def _sees_tag(self) -> Reading[bool]:
        before = self._cursor.tell()
        found = yield from self._next_tag()
        self._cursor.seek(before)
        return found is not None

    def _value(self, tag: Tag, key: str, schema: Schema, closers: tuple[str, ...], depth: int) -> Reading[None]:
        body, cursor = self._body, self._cursor
        end = fill(tag.end, key=key)
        kinds = schema.kinds & tag.kinds or schema.kinds
        if body.item_key and kinds & {"array", "object"} and depth < _DEEPEST_TAG:
            before = cursor.tell()
            first = yield from self._next_tag()
            cursor.seek(before)
            if first or (kinds <= {"array", "object", "null"} and (yield from cursor.sees(end))):
                array = "object" not in kinds or ("array" in kinds and first and first[1] == body.item_key)
                yield from self.container(schema, "[]" if array else "{}", (end,), depth + 1)
                yield from cursor.expect(end)
                return
        value = RawValue(kinds, self._write, body.python)
        try:
            yield from self._text(tag, end, closers, value)
        except Malformed:
            value.abandon()
            raise
        value.end()

    def _text(self, tag: Tag, end: str, closers: tuple[str, ...], value: RawValue) -> Reading[None]:
        """The end marker ends the value only if another tag or a closer follows. Otherwise it is data."""
        cursor = self._cursor
        next_tags = tuple(end + self._body.separator + each.start for each in self._body.tags)
        ends = (end,) if atoms(end) else (*next_tags, *(end + closer for closer in closers))
        while (yield from tag.copy(cursor, ends, value.add)):
            before = cursor.tell()
            cursor.starved = False
            yield from cursor.accept_literal(leading_space(end))
            framed = not (atoms(end) and (yield from cursor.peek()).isspace())
            if framed and (yield from cursor.accept(end)):
                if (yield from self._sees_tag()) or (yield from cursor.sees_any(closers)) or cursor.starved:
                    return
            elif cursor.starved:
                cursor.skip_rest()
                break
            cursor.seek(before)
            value.add(cursor.take())
        raise Malformed
