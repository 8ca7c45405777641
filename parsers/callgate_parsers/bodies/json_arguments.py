"""Reading a call's arguments where they are written in JSON."""

import json
import re

from callgate_parsers.core.cursor import Cursor, Malformed, Reading
from callgate_parsers.core.writers import CallWriter
from callgate_parsers.values import json_strings
from callgate_parsers.values.json_literals import JSON, SeesEnd, as_json
from callgate_parsers.values.strings import copy_json_contents

# Any escape but that of a surrogate, which is half a character and cannot be decoded alone. That
# stays an escape, and means the same in the JSON where it ends up.
_DECODABLE_ESCAPE = re.compile(r"\\(u(?![dD][89a-fA-F])....|[^u])")
_KEY_END = re.compile(r'["\\{\n]')


def read_arguments(cursor: Cursor, call: CallWriter, sees_end: SeesEnd | None) -> Reading[None]:
    """Read an object, `null`, or a string that holds either.

    Any other JSON value is passed on too, but the call will not be complete.
    """
    call.is_json = True
    character = yield from cursor.skip_space()
    if character == "}" or (character == '"' and (yield from sees_declared_key(cursor, call))):
        cursor.note_guess()  # The opening brace is missing.
        yield from JSON.read_value(cursor, call.write, sees_end, is_open=True)
    elif character == '"':
        cursor.take()
        yield from _read_encoded_arguments(cursor, call)
    elif not (yield from cursor.accept_literal("null")):
        call.arguments_valid = character == "{"
        yield from JSON.read_value(cursor, call.write, sees_end)
    call.arguments_read = True


def sees_declared_key(cursor: Cursor, call: CallWriter) -> Reading[bool]:
    """Return whether one of the tool's keys is next, in quotes and with its colon."""
    before = cursor.tell()
    key = ""
    if (yield from cursor.accept('"')):
        key = yield from cursor.take_until(_KEY_END)
    found = call.schema.declares(key) and (yield from cursor.accept('":'))
    cursor.seek(before)
    return found


def _read_encoded_arguments(cursor: Cursor, call: CallWriter) -> Reading[None]:
    """Read arguments that are JSON inside a JSON string, from after the opening quote.

    If the string begins with a brace, it streams as it is decoded, and is checked at its end. Any
    other string is held, since it may be empty or `null`, which both mean no arguments.
    """
    pieces: list[str] = []
    first_character = ""

    def decode(escaped: str) -> None:
        nonlocal first_character
        piece = _DECODABLE_ESCAPE.sub(lambda match: json.loads(f'"{match[0]}"'), escaped)
        if not first_character:
            piece = piece.lstrip()
            first_character = piece[:1]
        pieces.append(piece)
        if first_character == "{":
            call.write(piece)

    try:
        yield from copy_json_contents(cursor, decode, json_strings.PLAIN_STOP)
        cursor.take()
    except Malformed:
        if first_character != "{":
            call.write("".join(pieces))  # What was held goes with the broken call.
        raise
    decoded = "".join(pieces).strip()
    if first_character == "{":
        # It has gone out unchanged, so it must be JSON that needs no correction.
        call.arguments_valid = as_json(decoded) == decoded
    elif decoded not in ("", "null"):
        call.arguments_valid = False
        call.write(decoded)


def refuse_further_argument(cursor: Cursor, call: CallWriter) -> Reading[None]:
    """Raise `Malformed` if an argument follows, which shows that a stray brace ended them early."""
    before = cursor.tell()
    goes_on = (yield from cursor.accept(",")) and (yield from sees_declared_key(cursor, call))
    cursor.seek(before)
    if goes_on:
        raise Malformed
