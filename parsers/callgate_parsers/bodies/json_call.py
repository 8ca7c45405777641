"""The body that is one JSON object: `{"name": "f", "arguments": {"n": 3}}`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from callgate_parsers.bodies.json_arguments import read_arguments
from callgate_parsers.bodies.run_markers import RunMarkers
from callgate_parsers.bodies.tool_name import meant_name
from callgate_parsers.core.cursor import Cursor, Malformed, Reading
from callgate_parsers.core.markers import fill
from callgate_parsers.core.writers import CallWriter
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.rules import Rules
from callgate_parsers.values import json_strings
from callgate_parsers.values.json_literals import JSON
from callgate_parsers.values.strings import escape

# A key's role is its value in the layout. A key with any role but these two is skipped.
_NAME = "{name}"
_ARGUMENTS = "{arguments}"
_USUAL_ROLES = {
    "name": _NAME,
    "arguments": _ARGUMENTS,
    "parameters": _ARGUMENTS,
    "id": "",
    "type": "",
}
# A layout is not valid JSON, because of its placeholders. The groups are a key, and its value
# with quotes or without.
_LAYOUT_MEMBER = re.compile(r'"([^"]+)"\s*:\s*(?:"([^"]*)"|(\{\w+\}|\w+))')
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class JsonCall:
    """A body that is one JSON object, which holds the tool's name and its arguments.

    `layout` is the object as the model was trained to write it, and is what a grammar enforces.
    The parser also reads the keys in any order, and under their usual names.
    """

    layout: str = '{"name": "{name}", "arguments": {arguments}}'
    is_translated = False

    def __post_init__(self) -> None:
        if not {_NAME, _ARGUMENTS} <= set(self._layout_roles.values()):
            raise ValueError(
                f'{self.layout!r} is not a JSON object with "{{name}}" and {{arguments}} as values'
            )

    @cached_property
    def _layout_roles(self) -> dict[str, str]:
        return {key: quoted or bare for key, quoted, bare in _LAYOUT_MEMBER.findall(self.layout)}

    @cached_property
    def _roles(self) -> dict[str, str]:
        return _USUAL_ROLES | self._layout_roles

    @cached_property
    def opening(self) -> str:
        first_key = next(iter(self._layout_roles))
        return f'{{"{first_key}"'

    def read(self, cursor: Cursor, call: CallWriter, run: RunMarkers) -> Reading[None]:
        """Read the object member by member.

        A marked call starts as soon as its name is known. An unmarked one could still be JSON in
        the answer, such as `{"name": "search", "stars": 5}`. So it starts only when it has both a
        name and an arguments key, or when the object ends.

        Unknown members are kept, and become the arguments if no arguments key comes.
        """
        name = ""
        unknown_members: dict[str, str] = {}
        yield from _read_opening_brace(cursor)
        while True:
            member_start = cursor.tell()
            key = yield from _read_key(cursor)
            role = self._roles.get(key)
            if role == _NAME and not name:
                name = meant_name(cursor, (yield from _read_name(cursor)), call.schemas)
                call.check_name(name)
                if call.marked or call.arguments_read:
                    call.start(name)
            elif role == _ARGUMENTS and not call.arguments_read:
                if name and not call.started:
                    call.start(name)
                yield from read_arguments(cursor, call, sees_end=None)
            elif role is None and call.arguments_read and call.schema.declares(key):
                cursor.seek(member_start)  # A stray brace has ended the arguments early.
                raise Malformed
            else:
                is_wanted = role is None and not call.arguments_read
                value = yield from _read_other_value(cursor, call, member_start, is_wanted)
                if is_wanted:
                    unknown_members[key] = value
            if not (yield from self._advance_to_member(cursor, run)):
                break
        if not call.started:
            call.start(name)
        if unknown_members and not call.arguments_read:
            call.write(_as_arguments(unknown_members))

    def _advance_to_member(self, cursor: Cursor, run: RunMarkers) -> Reading[bool]:
        """Read a comma and return True, or the closing brace and return False."""
        if (yield from cursor.accept("}")):
            if not (yield from self._sees_member_after_stray_brace(cursor)):
                return False
            cursor.note_guess()
        elif (yield from cursor.sees_any((", {", "{"))) or (
            not (yield from cursor.sees(', "')) and (yield from run.sees_end(cursor))
        ):
            cursor.note_guess()  # The closing brace is missing.
            return False
        if not (yield from cursor.accept(",")) or (yield from cursor.accept_literal(",")):
            cursor.note_guess()
        if (yield from cursor.accept("}")):
            cursor.note_repair()
            return False
        return True

    def _sees_member_after_stray_brace(self, cursor: Cursor) -> Reading[bool]:
        """Return whether a member of the layout is still to come. Only such a layout must wait."""
        *_, (last_key, last_role) = self._layout_roles.items()
        return last_role != _ARGUMENTS and (yield from cursor.sees(f', "{last_key}"'))

    def write(self, arguments: Mapping[str, Any], **fields: str) -> str:
        fields["name"] = escape(fields["name"])
        before, after = self.layout.split(_ARGUMENTS, 1)
        return fill(before, **fields) + JSON.dump(arguments) + fill(after, **fields)

    def grammar(self, name: str, rules: Rules) -> elements.Element:
        before, after = self.layout.split(_ARGUMENTS, 1)
        return elements.sequence(
            elements.marker(before, name=escape(name)),
            rules.json(rules.root),
            elements.marker(after, name=escape(name)),
        )


def _read_opening_brace(cursor: Cursor) -> Reading[None]:
    if not (yield from cursor.accept("{")) or (yield from cursor.accept_literal("{")):
        cursor.note_repair()


def _read_key(cursor: Cursor) -> Reading[str]:
    """Read a key and its colon, and return the key."""
    yield from cursor.skip_space()
    try:
        written = yield from json_strings.read_key(cursor)
    except Malformed:
        if cursor.hit_limit:
            cursor.skip_rest()  # Half a key does not belong in the arguments.
        raise
    return _decode(written.removesuffix(":"))


def _read_name(cursor: Cursor) -> Reading[str]:
    pieces: list[str] = []
    yield from cursor.skip_space()
    yield from JSON.read_scalar(cursor, pieces.append)
    return _decode("".join(pieces))


def _decode(json_string: str) -> str:
    text = json.loads(json_string) if json_string.startswith('"') else None
    if text is None or _SURROGATE.search(text):  # Half a character cannot be sent to the client.
        raise Malformed
    return str(text)


def _read_other_value(
    cursor: Cursor, call: CallWriter, member_start: int, is_wanted: bool
) -> Reading[str]:
    """Read a value that is neither the name nor the arguments, and return its JSON.

    One that is wanted as an argument must, in an unmarked call, be an object.
    """
    character = yield from cursor.skip_space()
    if is_wanted and character != "{" and not call.marked:
        raise Malformed
    pieces: list[str] = []
    try:
        yield from JSON.read_value(cursor, pieces.append)
    except Malformed:
        if call.started and not cursor.cut:
            cursor.seek(member_start)  # Nothing of it was passed on, so it goes with the rest.
        raise
    return "".join(pieces)


def _as_arguments(unknown_members: dict[str, str]) -> str:
    """Return the arguments that a model put in the wrong place.

    They are either one object under an unknown key, as in `{"name": "f", "params": {"n": 3}}`, or
    members beside the name, as in `{"name": "f", "n": 3}`.
    """
    values = list(unknown_members.values())
    if len(values) == 1 and values[0].startswith("{"):
        return values[0]
    members = [f"{JSON.dump(key)}: {value}" for key, value in unknown_members.items()]
    return "{" + ", ".join(members) + "}"
