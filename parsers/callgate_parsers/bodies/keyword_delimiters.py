"""Recognising what ends an argument of a Python or Gemma call: the next key, or the call's end."""

import json
import re
from functools import lru_cache
from typing import NamedTuple

from callgate_parsers.bodies.run_markers import RunMarkers
from callgate_parsers.bodies.tool_name import sees_declared_name
from callgate_parsers.core.cursor import Cursor, Malformed, Reading
from callgate_parsers.core.markers import atoms
from callgate_parsers.core.writers import CallWriter
from callgate_parsers.values.python_literals import PythonLiterals

_WORD_END = re.compile(r"[^\w.-]")
_ANY_ASSIGN = ("=", ":")
_MAX_KEY_LENGTH = 64


class Punctuation(NamedTuple):
    """The characters around the arguments, and the one between a key and its value."""

    open_bracket: str
    assign: str
    close_bracket: str

    @property
    def key_end(self) -> re.Pattern[str]:
        """The pattern for what a key without quotes cannot contain."""
        return _key_end(self.assign)


@lru_cache
def _key_end(assign: str) -> re.Pattern[str]:
    return re.compile(rf"[{assign}\n,(){{}}<]")


def decode_string(pieces: list[str]) -> str:
    """Decode a JSON string. A lone surrogate, which is half a character, stays an escape."""
    text: str = json.loads("".join(pieces))
    return text.encode(errors="backslashreplace").decode()


class Delimiters:
    """Reads and looks for the keys and the end of one call."""

    def __init__(
        self,
        *,
        cursor: Cursor,
        call: CallWriter,
        run: RunMarkers,
        punctuation: Punctuation,
        literals: PythonLiterals,
    ) -> None:
        self.cursor = cursor
        self.call = call
        self.run = run
        self.punctuation = punctuation
        self.literals = literals
        self.keys_read: set[str] = set()
        # For speed, since each is looked at several times: the key at an offset, and its end.
        self._bare_keys: dict[int, tuple[str, int]] = {}

    def accept_key(self) -> Reading[str | None]:
        """Read a key and the `assign` after it, or consume nothing and return None."""
        cursor = self.cursor
        before = cursor.tell()
        key = yield from self._accept_exact_key()
        if key is not None and (self.call.schema.declares(key) or not _WORD_END.search(key)):
            if (yield from cursor.accept_literal(self.punctuation.assign)):
                cursor.note_guess()
            return key
        after_exact_key = cursor.tell()
        cursor.seek(before)
        if declared_key := (yield from self._accept_declared_key()):
            return declared_key
        cursor.seek(before if key is None else after_exact_key)
        return key

    def sees_key(self, must_be_new: bool) -> Reading[bool]:
        """Return whether a key is next. With `must_be_new`, it must be declared and unread."""
        before = self.cursor.tell()
        key = yield from self.accept_key()
        is_exact = not self.cursor.has_slip_since(before + 1)
        self.cursor.seek(before)
        if key is None:
            return False
        is_new = self.call.schema.declares(key) and key not in self.keys_read
        return (is_new and is_exact) if must_be_new else (is_new or not _WORD_END.search(key))

    def sees_end_of_value(self, must_be_sure: bool) -> Reading[bool]:
        """Return whether what follows can come after a value.

        With `must_be_sure`, the value is in doubt, so what a string often holds does not count.
        """
        cursor = self.cursor
        before = cursor.tell()
        cursor.hit_end = False
        commas = (yield from cursor.accept(",")) + (yield from cursor.accept(","))
        if (yield from cursor.accept(self.punctuation.close_bracket)):
            found = yield from self._sees_what_follows_a_call(must_be_sure)
        elif commas:
            found = yield from self.sees_key(must_be_new=must_be_sure)
            found = found or (
                not must_be_sure and (yield from cursor.sees_any(self.literals.quotes))
            )
        else:  # A comma or the closing bracket may be missing.
            found = (yield from self.sees_key(must_be_new=True)) or (
                not must_be_sure and (yield from self.sees_end_without_bracket())
            )
        found = found or (cursor.hit_limit and not must_be_sure)
        cursor.seek(before)
        return found

    def sees_end_without_bracket(self) -> Reading[bool]:
        return self.run.sees_only_markup_ahead(self.cursor, self.call.schemas)

    def _sees_what_follows_a_call(self, must_be_sure: bool) -> Reading[bool]:
        cursor, run = self.cursor, self.run
        yield from cursor.accept_literal(self.punctuation.close_bracket)  # It may be doubled.
        if (yield from cursor.sees_end()):
            return True
        if not must_be_sure:
            if not atoms(run.end) or (yield from cursor.sees_any(run.closers)):
                return True
            if (yield from cursor.sees(atoms(run.end)[0])) or (yield from run.sees_end(cursor)):
                return True
        if (yield from run.sees_only_markup_ahead(cursor, self.call.schemas)):
            return True
        return (yield from sees_declared_name(cursor, self.call.schemas))

    def _accept_exact_key(self) -> Reading[str | None]:
        cursor = self.cursor
        character = yield from cursor.skip_space()
        start = cursor.tell()
        if start in self._bare_keys:
            key, end = self._bare_keys[start]
            cursor.seek(end)
            return key
        is_quoted = not character.isalnum() and (yield from cursor.sees_any(self.literals.quotes))
        if is_quoted:
            pieces: list[str] = []
            try:
                yield from self.literals.read_scalar(cursor, pieces.append)
            except Malformed:
                return None
            key = decode_string(pieces)
        elif not (key := (yield from cursor.take_until(self.punctuation.key_end)).strip()):
            return None
        if not (yield from cursor.accept(self.punctuation.assign)):
            return None
        if not is_quoted:
            self._bare_keys[start] = key, cursor.tell()
        return key

    def _accept_declared_key(self) -> Reading[str]:
        """Read a declared key whose `assign` is missing, or is that of the other notation."""
        cursor = self.cursor
        yield from cursor.skip_space()
        start = cursor.tell()
        word = yield from cursor.take_until(_WORD_END)
        for length in range(min(len(word), _MAX_KEY_LENGTH), 0, -1):
            if self.call.schema.declares(word[:length]):
                cursor.seek(start + length)
                break
        else:
            return ""
        if not (yield from cursor.accept_any(_ANY_ASSIGN)):
            is_literal = yield from cursor.sees_any((*self.literals.quotes, "[", "{"))
            if not is_literal and not self.literals.word_in_json(word[length:]):
                return ""
        cursor.note_guess()
        return word[:length]
