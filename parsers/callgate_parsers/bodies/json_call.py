"""The whole call as one JSON object: `{"name": "f", "arguments": {…}}`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from callgate_parsers.bodies.arguments import read_arguments
from callgate_parsers.bodies.broken import kept_if_broken
from callgate_parsers.cursor import Cursor, Malformed, Reading, discard
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.rules import Rules
from callgate_parsers.markers import fill
from callgate_parsers.values.json_literals import JSON, escape
from callgate_parsers.writers import CallWriter

_USUAL_KEYS = {"name": "{name}", "arguments": "{arguments}", "parameters": "{arguments}", "id": "", "type": ""}
_MEMBER = re.compile(r'"([^"]+)"\s*:\s*(?:"([^"]*)"|(\{\w+\}|\w+))')
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class JsonCall:
    """`layout` is what the model was trained to write. Any order of keys and their usual spellings are read too."""

    layout: str = '{"name": "{name}", "arguments": {arguments}}'

    def __post_init__(self) -> None:
        if not {"{name}", "{arguments}"} <= set(self._values.values()):
            raise ValueError(f'{self.layout!r} is not a JSON object with "{{name}}" and {{arguments}} as values')

    @cached_property
    def _values(self) -> dict[str, str]:
        return {key: quoted or bare for key, quoted, bare in _MEMBER.findall(self.layout)}

    @cached_property
    def _roles(self) -> dict[str, str]:
        return _USUAL_KEYS | self._values

    @property
    def opening(self) -> str:
        return f'{{"{next(iter(self._values))}"'

    def write(self, arguments: Mapping[str, Any], **fields: str) -> str:
        before, after = (fill(part, **fields | {"name": escape(fields["name"])}) for part in self._parts)
        return before + JSON.dump(arguments) + after

    def grammar(self, name: str, rules: Rules) -> elements.Element:
        before, after = (elements.marker(part, name=escape(name)) for part in self._parts)
        return elements.sequence(before, rules.json(rules.root), after)

    @property
    def _parts(self) -> list[str]:
        return self.layout.split("{arguments}", 1)

    def read(self, cursor: Cursor, call: CallWriter, closers: tuple[str, ...]) -> Reading[None]:
        name = ""
        others: dict[str, str] = {}
        yield from cursor.expect("{")
        while True:
            key = yield from kept_if_broken(cursor, call, _key(cursor))
            role = self._roles.get(key)
            if role == "{name}" and not name:
                name = yield from _string(cursor)
                call.check(name)
                if call.marked or call.settled:
                    call.start(name)
            elif role == "{arguments}" and not call.settled:
                if name and not call.started:
                    call.start(name)
                yield from read_arguments(cursor, call)
            elif role is not None or call.settled:
                yield from kept_if_broken(cursor, call, JSON.value(cursor, discard))
            else:
                others[key] = yield from kept_if_broken(cursor, call, _other(cursor, call))
            if not (yield from cursor.accept(",")):
                break
        yield from cursor.expect("}")
        if not call.started:
            call.start(name)
        if others and not call.settled:
            call.write(_as_arguments(others))


def _key(cursor: Cursor) -> Reading[str]:
    key = yield from _string(cursor)
    yield from cursor.expect(":")
    return key


def _string(cursor: Cursor) -> Reading[str]:
    pieces: list[str] = []
    yield from cursor.skip_space()
    yield from JSON.key(cursor, pieces.append)
    text: str = json.loads("".join(pieces))
    if _SURROGATE.search(text):
        raise Malformed
    return text


def _other(cursor: Cursor, call: CallWriter) -> Reading[str]:
    """The value of a key that calls do not have. With no marker, only an object can still be the arguments."""
    if (yield from cursor.skip_space()) != "{" and not call.marked:
        raise Malformed
    pieces: list[str] = []
    yield from JSON.value(cursor, pieces.append)
    return "".join(pieces)


def _as_arguments(others: dict[str, str]) -> str:
    """Arguments that the model misplaced: a lone object under another key, or members beside the name."""
    objects = [value for value in others.values() if value.startswith("{")]
    if len(others) == len(objects) == 1:
        return objects[0]
    return "{" + ", ".join(f"{json.dumps(key, ensure_ascii=False)}: {value}" for key, value in others.items()) + "}"
