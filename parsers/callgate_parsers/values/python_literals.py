"""Values as Python writes them. Templates mix in JSON's constants, so those are read too."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from callgate_parsers.cursor import Cursor, Malformed, Reading, Write
from callgate_parsers.grammar import elements
from callgate_parsers.values.json_literals import JSON_WORD, JsonLiterals, escape

_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
_QUOTES = ('"""', "'''", '"', "'")
_STOPS = {'"': re.compile(r'["\\]'), "'": re.compile(r"['\\]")}
_ESCAPED = dict(zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v", strict=True)) | {"\n": ""}
_HEX_DIGITS = {"x": 2, "u": 4, "U": 8}
_CODE = re.compile(r"\\(?:(?P<octal>[0-7]{1,3})|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})")


class PythonLiterals(JsonLiterals):
    brackets: Mapping[str, str] = {"{": "}", "[": "]", "(": ")"}
    quotes = ('"', "'", 'r"', "r'")
    allows_trailing_comma = True

    def scalar(self, cursor: Cursor, write: Write) -> Reading[None]:
        raw = yield from cursor.accept_literal("r")
        for quote in _QUOTES:
            if (yield from cursor.accept_literal(quote)):
                write('"')
                yield from _string(cursor, write, quote, raw)
                write('"')
                return
        cursor.seek(cursor.tell() - raw)
        yield from self.word(cursor, write)

    def spell(self, word: str) -> str:
        if word in _CONSTANTS or JSON_WORD.fullmatch(word):
            return _CONSTANTS.get(word, word)
        with suppress(ValueError):
            return str(int(word, 0))
        with suppress(ValueError):
            return str(float(word)) if "." in word else word
        return word

    def dump_scalar(self, value: object) -> str:
        return repr(value)

    def string_grammar(self, rule: Mapping[str, Any]) -> elements.Element:
        double = elements.json_value(rule)
        if rule.keys() != {"type"}:
            return double
        return elements.either(double, elements.regex(r"""'([^'\\\n]|\\[\\'"nrt])*'"""))


PYTHON = PythonLiterals()


def _string(cursor: Cursor, write: Write, quote: str, raw: bool) -> Reading[None]:
    while character := (yield from cursor.copy_until(_STOPS[quote[0]], lambda text: write(escape(text)))):
        if (yield from cursor.accept_literal(quote)):
            return
        if character != "\\":
            write(escape(cursor.take()))
        elif len(pair := (yield from cursor.peek(2))) < 2:
            break
        elif not raw and (pair[1] in _HEX_DIGITS or pair[1].isdigit()):
            write((yield from _coded(cursor, _HEX_DIGITS.get(pair[1], 2))))
        else:
            cursor.position += 2
            write(escape(pair if raw else _ESCAPED.get(pair[1], pair)))
    raise Malformed


def _coded(cursor: Cursor, digits: int) -> Reading[str]:
    """An escape by number. One that is not valid, as in a Windows path, stays as it was written."""
    found = _CODE.match((yield from cursor.peek(2 + digits)))
    if not found:
        return escape(cursor.take())
    cursor.position += found.end()
    code = int(found["octal"], 8) if found["octal"] else int(found[0][2:], 16)
    return f"\\u{code:04x}" if 0xD800 <= code <= 0xDFFF else escape(chr(code))
