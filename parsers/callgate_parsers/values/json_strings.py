"""Reading JSON's strings and keys, where a quote or a colon may be missing or doubled."""

import re

from callgate_parsers.core.cursor import Cursor, Malformed, Reading, Write
from callgate_parsers.values.strings import copy_json_contents, refuse_escaped_closing_quote

PLAIN_STOP = re.compile(r'["\\\x00-\x1f]')
# This also stops at a comma before a quote, where a string whose own quote is missing would end.
_VALUE_STOP = re.compile(r'["\\\x00-\x1f,](?:(?<!,)|\s{0,16}(?:"|\Z))')
# A word in quotes with one colon, or a beginning of that at the end of the text.
_PLAIN_KEY = re.compile(r'(?P<key>"\w{1,64}":)(?=[^:])|"\w{0,64}(?:":?)?\Z')
_BARE_KEY_END = re.compile(r"[^\w-]")
# If a string has an invalid escape, these are not meant as escapes either: a backspace, a form
# feed, and the `\t` of `C:\Users\tom`.
_UNMEANT_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*\\[bf]|\b[A-Z]:(?:\\[\w .$-]+)*\\[tnr]\w")
_AFTER_A_VALUE = ("", ",", "}", "]")
_MAX_REPEATS = 2


def read_string(cursor: Cursor, write: Write) -> Reading[None]:
    """Read a string from its opening quote through its closing one, and pass it on."""
    write(cursor.take())
    start = cursor.tell()
    is_opening_doubled = yield from _accept_doubled_opening_quote(cursor)
    while (yield from copy_json_contents(cursor, write, _VALUE_STOP)) == ",":
        if (yield from _sees_next_member(cursor)):
            refuse_escaped_closing_quote(cursor, '"')
            cursor.note_guess()
            break
        write(cursor.take())
    else:
        cursor.take()
        # With both quotes doubled, the inner ones may be part of the value.
        if not is_opening_doubled:
            yield from _accept_doubled_closing_quote(cursor)
    write('"')
    if cursor.has_slip_since(start) and _UNMEANT_ESCAPE.search(cursor.since(start)):
        raise Malformed


def read_unopened_string(cursor: Cursor, write: Write) -> Reading[bool]:
    """Read a string that lacks its opening quote, if one is next. Otherwise consume nothing."""
    start = cursor.tell()
    if cursor.since(max(0, start - 2)).isspace():
        return False  # Some of the whitespace that was passed over may be the string's.
    contents: list[str] = []
    try:
        yield from copy_json_contents(cursor, contents.append, PLAIN_STOP)
        cursor.take()
        text = "".join(contents)
        is_string = text[:1] not in ",}]:" and (yield from _sees_end_of_value(cursor))
    except Malformed:
        is_string = False
    if not is_string:
        cursor.seek(start)
        return False
    write(f'"{text}"')
    cursor.note_guess()
    return True


def read_key(cursor: Cursor) -> Reading[str]:
    """Read a key and its colon, and return them as JSON. If it raises, it has consumed nothing."""
    while plain := _PLAIN_KEY.match(cursor.text, cursor.position):  # For speed.
        if plain["key"]:
            cursor.position = plain.end()
            return plain["key"]
        if cursor.closed:
            break
        yield
    start = cursor.tell()
    written = yield from _accept_exact_key(cursor)
    if not written:
        cursor.seek(start)
        written = yield from _accept_key_with_a_slip(cursor)
    if not written or cursor.hit_limit:
        cursor.seek(start)
        raise Malformed
    return written


def _accept_exact_key(cursor: Cursor) -> Reading[str]:
    if not (yield from cursor.accept_literal('"')):
        return ""
    pieces = ['"']
    try:
        yield from copy_json_contents(cursor, pieces.append, PLAIN_STOP)
    except Malformed:
        return ""
    pieces.append(cursor.take())
    if (yield from cursor.skip_space(pieces.append)) != ":":
        return ""
    pieces.append(cursor.take())
    if (yield from cursor.accept_literal(":")):
        cursor.note_guess()
    return "".join(pieces)


def _accept_key_with_a_slip(cursor: Cursor) -> Reading[str]:
    """Read a key that is one word, and has a quote or a colon after it to show that it is a key."""
    cursor.hit_end = False
    yield from _accept_repeats(cursor, "\"'")
    key = yield from cursor.take_until(_BARE_KEY_END)
    closing_quotes = yield from _accept_repeats(cursor, "\"'")
    colon = yield from cursor.accept_any((":", "=", ";"))
    has_value = (yield from cursor.peek()) not in _AFTER_A_VALUE
    if not (key and (colon or closing_quotes) and has_value):
        return ""
    cursor.note_guess()
    return f'"{key}":'


def _accept_repeats(cursor: Cursor, characters: str) -> Reading[int]:
    count = 0
    while count < _MAX_REPEATS and (ahead := (yield from cursor.peek())) and ahead in characters:
        cursor.take()
        count += 1
    return count


def _sees_next_member(cursor: Cursor) -> Reading[bool]:
    """Return whether `, "key":` is next. As it stands, that would be a word after a string."""
    before = cursor.tell()
    found = (
        (yield from cursor.accept(', "'))
        and (yield from cursor.take_until(_BARE_KEY_END))
        and (yield from cursor.accept_literal('":'))
    )
    cursor.seek(before)
    return bool(found)


def _sees_end_of_value(cursor: Cursor) -> Reading[bool]:
    before = cursor.tell()
    character = yield from cursor.skip_space()
    cursor.seek(before)
    return character in _AFTER_A_VALUE


def _accept_doubled_opening_quote(cursor: Cursor) -> Reading[bool]:
    before = cursor.tell()
    if (yield from cursor.accept_literal('"')) and (yield from cursor.peek()).isalnum():
        cursor.note_guess()
        return True
    cursor.seek(before)
    return False


def _accept_doubled_closing_quote(cursor: Cursor) -> Reading[None]:
    before = cursor.tell()
    if (yield from cursor.accept_literal('"')):
        if (yield from _sees_end_of_value(cursor)):
            cursor.note_guess()
        else:
            cursor.seek(before)
