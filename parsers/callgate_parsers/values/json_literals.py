"""Values in JSON, and what other notations share with it. Readers check a value and write it as JSON."""

import json
import re
from collections.abc import Mapping
from typing import Any

from callgate_parsers.cursor import Cursor, Malformed, Reading, Write
from callgate_parsers.grammar import elements

_WORD_END = re.compile(r"[^\w.+-]")
JSON_WORD = re.compile(r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_STRING_STOP = re.compile(r'["\\\x00-\x1f]')
_ESCAPE = re.compile(r'\\(["\\/bfnrt]|u[0-9a-fA-F]{4})')


class JsonLiterals:
    """JSON, passed through as written. Other notations override the parts in which they differ."""

    brackets: Mapping[str, str] = {"{": "}", "[": "]"}
    quotes: tuple[str, ...] = ('"',)
    allows_trailing_comma = False
    comma, colon = ", ", ": "
    sorts_keys = False

    def value(self, cursor: Cursor, write: Write) -> Reading[None]:
        """Read one value. Open brackets are kept in a list, so that no depth overflows the stack."""
        closers: list[str] = []
        while True:
            character = yield from cursor.skip_space(write)
            if closer := self.brackets.get(character):
                cursor.take()
                write("{" if closer == "}" else "[")
                closers.append(closer)
                more = (yield from cursor.skip_space(write)) != closer
            else:
                yield from self.scalar(cursor, write)
                more = False
            if not more and not (yield from self._next_item(cursor, write, closers)):
                return
            if closers[-1] == "}":
                yield from cursor.skip_space(write)
                yield from self.key(cursor, write)
                if (yield from cursor.skip_space(write)) != ":":
                    raise Malformed
                write(cursor.take())

    def _next_item(self, cursor: Cursor, write: Write, closers: list[str]) -> Reading[bool]:
        """Close brackets up to a comma. False if the outermost one closed."""
        while closers:
            character = yield from cursor.skip_space(write)
            if character == closers[-1]:
                cursor.take()
                write("}" if closers.pop() == "}" else "]")
            elif character == ",":
                cursor.take()
                if not (self.allows_trailing_comma and (yield from cursor.sees(closers[-1]))):
                    write(",")
                    return True
            else:
                raise Malformed
        return False

    def key(self, cursor: Cursor, write: Write) -> Reading[None]:
        if not (yield from cursor.sees_any(self.quotes)):
            raise Malformed
        yield from self.scalar(cursor, write)

    def scalar(self, cursor: Cursor, write: Write) -> Reading[None]:
        if (yield from cursor.peek()) != '"':
            yield from self.word(cursor, write)
            return
        write(cursor.take())
        yield from json_string(cursor, write)
        write('"')

    def word(self, cursor: Cursor, write: Write) -> Reading[None]:
        start = cursor.tell()
        word = self.spell((yield from cursor.take_until(_WORD_END)))
        if not JSON_WORD.fullmatch(word):
            cursor.seek(start)
            raise Malformed
        write(word)

    def spell(self, word: str) -> str:
        """JSON's spelling of a number or a constant."""
        return word

    def dump(self, value: object) -> str:
        if isinstance(value, dict):
            members = sorted(value.items()) if self.sorts_keys else value.items()
            return (
                "{" + self.comma.join(self.dump_key(key) + self.colon + self.dump(each) for key, each in members) + "}"
            )
        if isinstance(value, list):
            return "[" + self.comma.join(map(self.dump, value)) + "]"
        return self.dump_scalar(value)

    def dump_key(self, key: str) -> str:
        return self.dump_scalar(key)

    def dump_scalar(self, value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    def key_grammar(self) -> elements.Element:
        return self.string_grammar({"type": "string"})

    def string_grammar(self, rule: Mapping[str, Any]) -> elements.Element:
        return elements.json_value(rule)


JSON = JsonLiterals()


def json_string(cursor: Cursor, write: Write) -> Reading[None]:
    """Read a JSON string after its opening quote, and write its inside. No escape is split between writes."""
    while character := (yield from cursor.copy_until(_STRING_STOP, write)):
        if character == '"':
            cursor.take()
            return
        if character != "\\":
            # Models do write raw newlines and tabs in strings, and these can mean only one thing.
            write(escape(cursor.take()))
            continue
        sequence = yield from cursor.peek(2)
        if sequence == "\\u":
            sequence = yield from cursor.peek(6)
        if not _ESCAPE.fullmatch(sequence):
            break
        cursor.position += len(sequence)
        write(sequence)
    raise Malformed


def escape(text: str) -> str:
    """The text as it stands inside a JSON string."""
    return json.encoder.encode_basestring(text)[1:-1]


def as_json(text: str, literals: JsonLiterals = JSON) -> str | None:
    """The JSON for a text that is exactly one value. Unlike `json.loads`, it refuses NaN and takes any depth."""
    cursor = Cursor()
    cursor.push(text.strip())
    cursor.closed = True
    pieces: list[str] = []
    try:
        next(literals.value(cursor, pieces.append), None)
    except Malformed:
        return None
    return "".join(pieces) if cursor.position == len(cursor.text) else None
