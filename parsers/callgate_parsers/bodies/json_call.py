"""The whole call as one JSON object: `{"name": "f", "arguments": {…}}`."""

import json
import re
from dataclasses import dataclass

from callgate_parsers.bodies.arguments import read_arguments
from callgate_parsers.cursor import Cursor, Malformed, Reading, discard
from callgate_parsers.literals import JSON
from callgate_parsers.writers import CallWriter

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class JsonCall:
    """The keys say what the model was trained to write. The usual spellings are always read too."""

    name_key: str = "name"
    arguments_key: str = "arguments"

    @property
    def opening(self) -> str:
        return f'{{"{self.name_key}"'

    def read(self, cursor: Cursor, call: CallWriter) -> Reading[None]:
        name = ""
        others: dict[str, str] = {}
        yield from cursor.expect("{")
        while True:
            key = yield from _string(cursor)
            yield from cursor.expect(":")
            if key in (self.name_key, "name") and not name:
                name = yield from _string(cursor)
                call.check(name)
                if call.marked or call.settled:
                    call.start(name)
            elif key in (self.arguments_key, "arguments", "parameters") and not call.settled:
                if name and not call.started:
                    call.start(name)
                yield from read_arguments(cursor, call)
            elif key in ("id", "type") or call.settled:
                yield from JSON.value(cursor, discard)
            else:
                others[key] = yield from _other(cursor, call)
            if not (yield from cursor.accept(",")):
                break
        yield from cursor.expect("}")
        if not call.started:
            call.start(name)
        if others and not call.settled:
            call.write(_as_arguments(others))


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
