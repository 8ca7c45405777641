"""Values as Python writes them: `{'days': (1, 2), 'hourly': True}`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from callgate_parsers.core.cursor import Cursor, Malformed, Reading, Write
from callgate_parsers.grammar import elements
from callgate_parsers.values.json_literals import JSON_WORD, PYTHON_CONSTANTS, JsonLiterals
from callgate_parsers.values.strings import Quoting, read_python_string

_QUOTES_LONGEST_FIRST = ('"""', "'''", '"', "'")
_SINGLE_QUOTED_STRING = r"""'([^'\\\n]|\\[\\'"nrt])*'"""


class PythonLiterals(JsonLiterals):
    """Python's notation. Templates mix in JSON's `true`, `false` and `null`, so it reads those too.

    A tuple becomes an array.
    """

    brackets: Mapping[str, str] = {"{": "}", "[": "]", "(": ")"}
    quotes: tuple[str, ...] = ('"', "'", 'r"', "r'")
    allows_trailing_comma = True

    @property
    def quotings(self) -> tuple[Quoting, ...]:
        """The ways in which a string that lacks its opening quote may be written."""
        return Quoting('"', "python"), Quoting("'", "python")

    def accept_quote(self, cursor: Cursor) -> Reading[Quoting | None]:
        """Consume the opening quote of a string, if one is next, and return how it is quoted."""
        before = cursor.tell()
        is_raw = yield from cursor.accept_literal("r")
        character = yield from cursor.peek()
        for quote in _QUOTES_LONGEST_FIRST:
            if quote[0] == character and (yield from cursor.accept_literal(quote)):
                return Quoting(quote, "raw" if is_raw else "python")
        cursor.seek(before)
        return None

    def read_key(self, cursor: Cursor, write: Write) -> Reading[None]:
        if not (yield from cursor.sees_any(self.quotes)):
            raise Malformed
        yield from self.read_scalar(cursor, write)
        yield from self.read_colon(cursor, write)

    def read_colon(self, cursor: Cursor, write: Write) -> Reading[None]:
        if (yield from cursor.skip_space(write)) != ":":
            raise Malformed
        write(cursor.take())
        if (yield from cursor.accept_literal(":")):
            cursor.note_guess()

    def read_scalar(self, cursor: Cursor, write: Write) -> Reading[None]:
        if quoting := (yield from self.accept_quote(cursor)):
            yield from read_python_string(cursor, write, quoting)
        else:
            yield from self.read_word(cursor, write)

    def json_spelling(self, word: str) -> str:
        if word in PYTHON_CONSTANTS:
            return PYTHON_CONSTANTS[word]
        if JSON_WORD.fullmatch(word):
            return word
        with suppress(ValueError):
            return str(int(word, base=0))  # As in `0x1F`, `1_000` or `+1`.
        if "." in word:
            with suppress(ValueError):
                return str(float(word))  # As in `.5` or `1.`.
        return word

    def dump_scalar(self, value: object) -> str:
        return repr(value)

    def string_grammar(self, rule: Mapping[str, Any]) -> elements.Element:
        double_quoted = elements.json_value(rule)
        if rule.keys() != {"type"}:
            # xgrammar enforces a length, a pattern or a format only between double quotes.
            return double_quoted
        return elements.either(double_quoted, elements.regex(_SINGLE_QUOTED_STRING))


PYTHON = PythonLiterals()
