"""A call's arguments where they are written in JSON."""

import json
import re

from callgate_parsers.cursor import Cursor, Malformed, Reading
from callgate_parsers.values.json_literals import JSON, as_json, json_string
from callgate_parsers.writers import CallWriter

# A surrogate is half a character. It stays an escape, which means the same in the JSON that it ends up in.
_ESCAPE = re.compile(r"\\(u(?![dD][89a-fA-F])....|[^u])")


def read_arguments(cursor: Cursor, call: CallWriter) -> Reading[None]:
    """Read an object, `null`, or a string that holds either."""
    character = yield from cursor.skip_space()
    if character == '"':
        cursor.take()
        yield from _read_encoded(cursor, call)
    elif not (yield from cursor.accept_literal("null")):
        call.sound = character == "{"
        yield from JSON.value(cursor, call.write)
    call.settled = True


def _read_encoded(cursor: Cursor, call: CallWriter) -> Reading[None]:
    """Decode the string once, streaming it from the moment that it opens an object."""
    pieces: list[str] = []
    first = ""

    def decode(escaped: str) -> None:
        nonlocal first
        piece = _ESCAPE.sub(lambda match: json.loads(f'"{match[0]}"'), escaped)
        if not first:
            piece = piece.lstrip()
            first = piece[:1]
        pieces.append(piece)
        if first == "{":
            call.write(piece)

    try:
        yield from json_string(cursor, decode)
    except Malformed:
        call.write("" if first == "{" else "".join(pieces))
        raise
    decoded = "".join(pieces).strip()
    if first == "{":
        call.sound = as_json(decoded) == decoded
    elif decoded not in ("", "null"):
        call.sound = False
        call.write(decoded)
