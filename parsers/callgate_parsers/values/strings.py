"""Reading the contents of a string in any notation, and writing them with JSON's escapes."""

import re
from json.encoder import encode_basestring
from typing import Literal, NamedTuple

from callgate_parsers.core.cursor import Cursor, Malformed, Reading, Write

UNICODE_ESCAPE_LENGTH = len(r"\u0000")

_JSON_ESCAPE = re.compile(r'\\(["\\/bfnrt]|u[0-9a-fA-F]{4})')
# What each character means after a backslash, in Python.
_SIMPLE_ESCAPES = {
    "\\": "\\",
    "'": "'",
    '"': '"',
    "a": "\a",
    "b": "\b",
    "f": "\f",
    "n": "\n",
    "r": "\r",
    "t": "\t",
    "v": "\v",
    "\n": "",
}
_HEX_ESCAPE_LENGTHS = {"x": len(r"\x00"), "u": len(r"\u0000"), "U": len(r"\U00000000")}
_MAX_OCTAL_ESCAPE_LENGTH = len(r"\000")
_NUMERIC_ESCAPE = re.compile(
    r"\\(?P<octal>[0-7]{1,3})"
    r"|\\x[0-9a-fA-F]{2}"
    r"|\\u[0-9a-fA-F]{4}"
    r"|\\U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}"  # Unicode ends at 10FFFF.
)
_SURROGATES = range(0xD800, 0xE000)


class Quoting(NamedTuple):
    """How one string is written: the quote at its end, and what a backslash means in it."""

    quote: str
    escapes: Literal["python", "raw", "none"]

    @property
    def stop(self) -> str:
        """A regular expression for the characters at which `copy_contents` must stop."""
        first_of_quote = re.escape(self.quote[0])
        return first_of_quote if self.escapes == "none" else rf"{first_of_quote}|\\"


def escape(text: str) -> str:
    """Return the text as it stands between the quotes of a JSON string."""
    return encode_basestring(text)[1:-1]


def copy_contents(
    cursor: Cursor, write: Write, quoting: Quoting, stop: re.Pattern[str]
) -> Reading[None]:
    """Write a string's contents as JSON, up to a match of `stop` that is not an escape.

    Raise `Malformed` if the output ends first.
    """

    def write_escaped(text: str) -> None:
        write(encode_basestring(text)[1:-1])  # For speed, this is `escape` inlined.

    while character := (yield from cursor.copy_until(stop, write_escaped)):
        if character != "\\" or quoting.escapes == "none":
            return
        sequence = yield from cursor.peek(2)
        if len(sequence) < 2:
            break
        letter = sequence[1]
        is_raw = quoting.escapes == "raw"
        if not is_raw and (letter in _HEX_ESCAPE_LENGTHS or letter.isdigit()):
            write((yield from _read_numeric_escape(cursor, letter)))
        else:
            # As in Python, an unknown escape keeps its backslash.
            meaning = sequence if is_raw else _SIMPLE_ESCAPES.get(letter, sequence)
            cursor.position += 2
            write(escape(meaning))
    raise Malformed


def copy_json_contents(cursor: Cursor, write: Write, stop: re.Pattern[str]) -> Reading[str]:
    """Pass on a JSON string's contents up to a quote or a comma that `stop` matches. Return that.

    No escape is split between two writes. Raise `Malformed` if the output ends first.
    """
    while character := (yield from cursor.copy_until(stop, write)):
        if character in '",':
            return character
        if character != "\\":
            # JSON forbids raw newlines and tabs, but models write them, and their meaning is clear.
            write(escape(cursor.take()))
            continue
        escape_ahead = _JSON_ESCAPE.match(cursor.text, cursor.position)  # It is usually whole.
        sequence = escape_ahead[0] if escape_ahead else (yield from _peek_json_escape(cursor))
        if sequence:
            cursor.position += len(sequence)
            write(sequence)
        elif cursor.hit_end:
            break
        else:
            # As in a regular expression's `\w`: the backslash is meant as a character.
            write(escape(cursor.take()))
            cursor.note_repair()
    raise Malformed


def refuse_escaped_closing_quote(cursor: Cursor, quote: str) -> None:
    r"""Raise `Malformed` if a string that seems to lack its closing quote ends in an escaped one.

    In `"dir E:\"`, it is more likely the backslash that lacks its own escape.
    """
    escaped_quote = "\\" + quote
    if cursor.since(max(0, cursor.tell() - len(escaped_quote))) == escaped_quote:
        raise Malformed


def _peek_json_escape(cursor: Cursor) -> Reading[str]:
    """Return the escape at the cursor, or "" if it is not valid."""
    cursor.hit_end = False
    sequence = yield from cursor.peek(2)
    if sequence == "\\u":
        sequence = yield from cursor.peek(UNICODE_ESCAPE_LENGTH)
    return sequence if _JSON_ESCAPE.fullmatch(sequence) else ""


def _read_numeric_escape(cursor: Cursor, letter: str) -> Reading[str]:
    """Read an escape that gives a character's number, and return it as JSON.

    `letter` is what follows the backslash. If the escape is not valid, as in a Windows path, only
    the backslash is consumed, so the text stays as it was written.
    """
    length = _HEX_ESCAPE_LENGTHS.get(letter, _MAX_OCTAL_ESCAPE_LENGTH)
    found = _NUMERIC_ESCAPE.match((yield from cursor.peek(length)))
    if not found:
        return escape(cursor.take())
    cursor.position += found.end()
    code = int(found["octal"], 8) if found["octal"] else int(found[0][2:], 16)
    if code in _SURROGATES:
        return f"\\u{code:04x}"  # Half a character cannot be encoded, so it stays an escape.
    return escape(chr(code))


def read_python_string(cursor: Cursor, write: Write, quoting: Quoting) -> Reading[None]:
    """Read from after the opening quote through the closing one, and write a whole JSON string."""
    stop = re.compile(quoting.stop)
    write('"')
    while True:
        yield from copy_contents(cursor, write, quoting, stop)
        if not (yield from _sees_apostrophe(cursor)) and (
            yield from cursor.accept_literal(quoting.quote)
        ):
            write('"')
            return
        write(escape(cursor.take()))


def _sees_apostrophe(cursor: Cursor) -> Reading[bool]:
    """Return whether the cursor is at an unescaped `'` inside a word, which cannot end a string."""
    ahead = yield from cursor.peek(2)
    if ahead[0] == "'" and ahead[1:].isalpha() and cursor.since(cursor.tell() - 1).isalnum():
        cursor.note_guess()
        return True
    return False
