"""The markers around one argument of a `Tagged` body: `<parameter name="days">3</parameter>`."""

import html
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import msgspec

from callgate_parsers.core.cursor import Cursor, Malformed, Reading, Write
from callgate_parsers.core.markers import (
    fill,
    trailing_space,
)
from callgate_parsers.core.schema import ALL_TYPES, JsonTypes
from callgate_parsers.values.strings import UNICODE_ESCAPE_LENGTH, escape

_ENTITY = re.compile(r"&(lt|gt|amp|quot|apos|#[0-9]{2,4}|#x[0-9a-fA-F]{2,3});")
_ENTITY_END = re.compile(r"[^&#\w]")
_HIGH_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89abAB]..")


@dataclass(frozen=True)
class Tag:
    """The three markers of one argument, which is written as `start KEY assign VALUE end`.

    `assign` and `end` may repeat the key as `{key}`. The whitespace at the end of `assign` and at
    the beginning of `end` belongs to the markers. Any further whitespace is part of the value.
    """

    start: str
    assign: str
    end: str
    kinds: JsonTypes = ALL_TYPES  # The types of value that the template writes in this tag.
    escapes: Literal["", "json", "xml"] = ""  # How the template escapes a value, if it does.

    def read_key(self, cursor: Cursor) -> Reading[str | None]:
        """Consume `start KEY assign` and return the key, or consume nothing and return None."""
        before = cursor.tell()
        if (yield from cursor.accept(self.start)):
            yield from cursor.skip_space()
            key = (yield from cursor.take_until(_key_end(self.assign))).strip()
            # Where `start` is just "<", a closing tag would otherwise pass for a key.
            is_key = key and not key.startswith("/")
            if is_key and (yield from cursor.accept(fill(self.assign, key=key))):
                yield from cursor.accept_literal(trailing_space(self.assign))
                return key
        cursor.seek(before)
        return None

    def copy(self, cursor: Cursor, stop: re.Pattern[str], write: Write) -> Reading[bool]:
        """Write a value's text, unescaped, up to a match of `stop` that is not an escape.

        Return False if the output ends first.
        """
        while character := (yield from cursor.copy_until(stop, write)):
            if self.escapes == "json" and character == "\\":
                write((yield from _read_json_escape(cursor)))
            elif self.escapes == "xml" and character == "&":
                write((yield from _read_xml_entity(cursor)))
            else:
                return True
        return False

    def escaped(self, text: str) -> str:
        """Return a value's text as the template writes it in this tag."""
        if self.escapes == "json":
            return escape(text)
        if self.escapes == "xml":
            return html.escape(text)
        return text


@lru_cache(maxsize=256)
def _key_end(assign: str) -> re.Pattern[str]:
    """Return the pattern for what ends a key: a newline, a tag, or the beginning of `assign`."""
    first_character = (assign.strip() or assign)[:1]
    return re.compile(rf"[\n<{re.escape(first_character)}]")


def _read_json_escape(cursor: Cursor) -> Reading[str]:
    """Read one escape, or the pair of surrogates that make one character, and decode it."""
    sequence = yield from cursor.peek(2)
    if sequence == "\\u":
        sequence = yield from cursor.peek(UNICODE_ESCAPE_LENGTH)
    if _HIGH_SURROGATE_ESCAPE.fullmatch(sequence):
        sequence = yield from cursor.peek(2 * UNICODE_ESCAPE_LENGTH)
    try:
        text = msgspec.json.decode(f'"{sequence}"', type=str)
    except msgspec.DecodeError:
        raise Malformed from None
    cursor.position += len(sequence)
    return text


def _read_xml_entity(cursor: Cursor) -> Reading[str]:
    """Read a word that begins with "&". Decode it if it is an entity, and otherwise keep it."""
    word = yield from cursor.take_until(_ENTITY_END)
    if (yield from cursor.accept_literal(";")):
        word += ";"
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), word)
