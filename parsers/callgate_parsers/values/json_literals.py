"""Values in JSON, and the code that the other notations share with it."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from callgate_parsers.core.cursor import Cursor, Malformed, Reading, Write, cursor_over, discard
from callgate_parsers.grammar import elements
from callgate_parsers.values import json_strings
from callgate_parsers.values.strings import Quoting, read_python_string

# A word is a number or a constant.
JSON_WORD = re.compile(r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
PYTHON_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_WORD_END = re.compile(r"[^\w.+-]")
_LEADING_ZEROS = re.compile(r"^(-?)0+(?=[0-9])")

SeesEnd = Callable[[], Reading[bool]]
"""Returns whether markup is next that shows a value to be over, although a bracket is open."""


class JsonLiterals:
    """The JSON notation, and the base class of the others. A notation does three things.

    - `read_…` checks the text at the cursor and passes it to `write` as JSON, piece by piece. It
      builds no Python value. JSON itself passes through as it was written, with its whitespace.
      A comma, colon, quote or bracket that is missing or doubled is mended, and noted as a slip.
    - `dump…` spells a Python value in the notation.
    - `…_grammar` gives the grammar of a key or a string, from which `literal_grammar.py` builds
      the rest.
    """

    brackets: Mapping[str, str] = {"{": "}", "[": "]"}  # Each opener, with its closer.
    quotes: tuple[str, ...] = ('"',)  # What a string can begin with. The first is the usual one.
    allows_trailing_comma = False
    # How `dump` and grammars write an object. Reading does not depend on these.
    comma = ", "
    colon = ": "
    sorts_keys = False

    def read_value(
        self, cursor: Cursor, write: Write, sees_end: SeesEnd | None = None, is_open: bool = False
    ) -> Reading[None]:
        """Read one value of any type. With `is_open`, it is an object whose brace is missing.

        This is a loop with a list of open brackets, not a recursion, so that no depth of nesting
        overflows the stack. Each pass reads an opening bracket or a scalar, and moves on to where
        the next value begins.
        """
        closers: list[str] = []
        while True:
            character = "{" if is_open else (yield from cursor.skip_space(write))
            if closer := self.brackets.get(character):
                if not is_open:
                    cursor.take()
                is_open = False
                write("{" if closer == "}" else "[")
                closers.append(closer)
                if closer == "}" and (yield from cursor.accept_literal("{")):
                    cursor.note_guess()
                first = yield from cursor.skip_space(write)
                at_item = first != closer
                if at_item and closer == "}" and first != '"' and sees_end:
                    at_item = not (yield from sees_end())  # It may be empty and never closed.
            else:
                yield from self.read_scalar(cursor, write)
                at_item = False
            if not at_item:
                at_item = yield from self._advance_to_item(cursor, write, closers, sees_end)
            if not at_item:
                return
            if closers[-1] == "}":  # In an object, a key comes before the value.
                yield from cursor.skip_space(write)
                yield from self.read_key(cursor, write)

    def _advance_to_item(
        self, cursor: Cursor, write: Write, closers: list[str], sees_end: SeesEnd | None
    ) -> Reading[bool]:
        """Read closing brackets and then a comma. Return False if no bracket is left open."""
        last_closed = ""
        while closers:
            space: list[str] = []
            character = yield from cursor.skip_space(space.append)
            if character == closers[-1]:
                last_closed = cursor.take()
                write("".join(space) + ("}" if closers.pop() == "}" else "]"))
            elif character == "]" == last_closed and not (sees_end and (yield from sees_end())):
                cursor.take()
                cursor.note_guess()
            elif character == ",":
                cursor.take()
                if (yield from cursor.accept_literal(",")):
                    cursor.note_guess()
                if not (yield from cursor.sees(closers[-1])):
                    write("".join(space) + ",")
                    return True
                if not self.allows_trailing_comma:
                    cursor.note_repair()
            elif closers == ["}"] and sees_end and (yield from sees_end()):
                cursor.note_guess()
                write(closers.pop())
            elif (yield from self._sees_item_without_comma(cursor, closers[-1], bool(space))):
                cursor.note_guess()
                write("," + "".join(space))
                return True
            else:
                write("".join(space))
                raise Malformed
        return False

    def _sees_item_without_comma(
        self, cursor: Cursor, closer: str, follows_space: bool
    ) -> Reading[bool]:
        """Return whether a whole key is next, or in an array a string that stands apart."""
        if closer != "}":
            # In Python, two strings with no comma between them would be one.
            is_json = not self.allows_trailing_comma
            return is_json and follows_space and (yield from cursor.peek()) == '"'
        before = cursor.tell()
        try:
            yield from self.read_key(cursor, discard)
            found = not cursor.has_slip_since(before + 1)
        except Malformed:
            found = False
        cursor.seek(before)
        return found

    def read_key(self, cursor: Cursor, write: Write) -> Reading[None]:
        """Read an object's key and its colon."""
        write((yield from json_strings.read_key(cursor)))

    def read_scalar(self, cursor: Cursor, write: Write) -> Reading[None]:
        """Read a string, a number or a constant."""
        character = yield from cursor.peek()
        if character == '"':
            yield from json_strings.read_string(cursor, write)
        elif character == "'":
            cursor.take()
            cursor.note_guess()
            yield from read_python_string(cursor, write, Quoting("'", "python"))
        else:
            start = cursor.tell()
            word = self.word_in_json((yield from cursor.take_until(_WORD_END)))
            is_word = word and (yield from cursor.peek()) != '"'
            cursor.seek(start)
            if is_word or not (yield from json_strings.read_unopened_string(cursor, write)):
                yield from self.read_word(cursor, write)

    def read_word(self, cursor: Cursor, write: Write) -> Reading[None]:
        """Read a number or a constant. If it is neither, consume nothing and raise `Malformed`."""
        start = cursor.tell()
        written = yield from cursor.take_until(_WORD_END)
        word = self.word_in_json(written)
        if not word:
            cursor.seek(start)
            raise Malformed
        if word != self.json_spelling(written):
            cursor.note_guess()
        write(word)

    def word_in_json(self, written: str) -> str:
        """Return a number or a constant in JSON, or "". It reads `02` and Python's words too."""
        word = self.json_spelling(_LEADING_ZEROS.sub(r"\1", written))
        word = PYTHON_CONSTANTS.get(word, word)
        return word if JSON_WORD.fullmatch(word) else ""

    def json_spelling(self, word: str) -> str:
        """Return a number or a constant as JSON spells it. Any other word is returned as it is."""
        return word

    def dump(self, value: object) -> str:
        """Return a value's text in this notation."""
        if isinstance(value, dict):
            keys = sorted(value, key=str.lower) if self.sorts_keys else value
            members = (self.dump_key(key) + self.colon + self.dump(value[key]) for key in keys)
            return "{" + self.comma.join(members) + "}"
        if isinstance(value, list):
            return "[" + self.comma.join(map(self.dump, value)) + "]"
        return self.dump_scalar(value)

    def dump_key(self, key: str) -> str:
        return self.dump_scalar(key)

    def dump_scalar(self, value: object) -> str:
        return _ENCODER.encode(value)

    def key_grammar(self) -> elements.Element:
        """Return the grammar of any key, for an object that declares none."""
        return self.string_grammar({"type": "string"})

    def string_grammar(self, rule: Mapping[str, Any]) -> elements.Element:
        """Return the grammar of the strings that fit the rule, with their quotes."""
        return elements.json_value(rule)


JSON = JsonLiterals()


def as_json(text: str, literals: JsonLiterals = JSON) -> str | None:
    """Return the JSON for a text that is exactly one value in the notation, and otherwise None.

    Unlike `json.loads`, this refuses NaN and takes any depth of nesting. It mends nothing.
    """
    cursor = cursor_over(text.strip())
    pieces: list[str] = []
    try:
        next(literals.read_value(cursor, pieces.append), None)
    except Malformed:
        return None
    is_exact = cursor.position == len(cursor.text) and not cursor.has_slip_since(0)
    return "".join(pieces) if is_exact else None
