"""Reading a string that is a whole argument of a Python or Gemma call.

What follows such a string is known: another key, or the end of the call. So its end can be found
even if a quote is missing, or if one inside it is not escaped, as in `'McDonald's'`.
"""

import re
from functools import lru_cache

from callgate_parsers.bodies.keyword_delimiters import Delimiters, Punctuation
from callgate_parsers.core.cursor import Malformed, Reading, Write, discard
from callgate_parsers.core.near_markers import accept_near, is_tag_like, near_start
from callgate_parsers.values.strings import (
    Quoting,
    copy_contents,
    escape,
    refuse_escaped_closing_quote,
)

# Before a quote, this shows the start of another argument's string, not a quote inside this one.
_KEY_BEFORE_QUOTE = re.compile(r"""[,(]\s*\w+\s*=\s*['"]$""")
_KEY_LOOKBACK = 80
# After a quote, this shows that the string was whole, and is part of an expression.
_OPERATOR = re.compile(r"""\s*(['"]|[+%*]\s|\+['"\w]|\.\w+\()""")
_OPERATOR_LOOKAHEAD = 16
_NOT_IN_BARE_STRINGS = re.compile(r"""^['"]|['"]$|[(){}\[\]<>\\]""")


@lru_cache(maxsize=256)
def _stop(quoting: Quoting, punctuation: Punctuation, after_call: str) -> re.Pattern[str]:
    """Return the pattern for a quote, an escape, and the places where a lost quote would be."""
    quote = (
        near_start(quoting.quote, at_letters=True) if is_tag_like(quoting.quote) else quoting.stop
    )
    next_key = rf",(?: ?[\w.-]{{1,64}}(?:{punctuation.assign}|\Z)| ?\Z)"
    end_of_call = rf"{re.escape(punctuation.close_bracket)}(?:[{re.escape(after_call)}]|\Z)"
    return re.compile(f"{quote}|{next_key}|{end_of_call}")


class StringArgument:
    """Reads one string that is quoted in a given way."""

    def __init__(self, delimiters: Delimiters, quoting: Quoting) -> None:
        self._delimiters = delimiters
        self._cursor = delimiters.cursor
        self._quoting = quoting
        run = delimiters.run
        after_call = run.end[:1] + run.between[:1] or "\n"
        self._stop = _stop(quoting, delimiters.punctuation, after_call)

    def read(self, write: Write) -> Reading[None]:
        """Read from after the opening quote, and write a whole JSON string."""
        cursor, delimiters = self._cursor, self._delimiters
        start = cursor.tell()
        has_inner_quote = False
        is_data_until = 0
        write('"')
        while True:
            yield from copy_contents(cursor, write, self._quoting, self._stop)
            here = cursor.tell()
            if (yield from self._accept_quote()):
                if (yield from self._is_closing_quote(has_inner_quote)):
                    break
                if here == start and self._is_token:
                    cursor.note_guess()  # The opening quote is doubled.
                    continue
                yield from self._check_inner_quote(is_first_character=here == start)
                has_inner_quote = True
                cursor.seek(here)
                cursor.note_guess()
            elif here >= is_data_until and (
                yield from delimiters.sees_end_of_value(must_be_sure=True)
            ):
                is_data_until = yield from self._find_closing_quote()
                if not is_data_until:
                    if has_inner_quote:
                        raise Malformed  # That quote may have been the closing one after all.
                    refuse_escaped_closing_quote(cursor, self._quoting.quote)
                    cursor.note_guess()  # The closing quote is missing.
                    break
            write(escape(cursor.take()))
        write('"')

    def read_unopened(self) -> Reading[str | None]:
        """Read a string that has no opening quote, and return it as JSON, or else return None."""
        cursor = self._cursor
        start = cursor.tell()
        pieces: list[str] = []
        while True:
            yield from copy_contents(cursor, pieces.append, self._quoting, self._stop)
            if (yield from self._accept_quote()):
                ends_value = yield from self._delimiters.sees_end_of_value(must_be_sure=False)
                is_string = pieces and ends_value and not self._begins_with_damaged_quote(start)
                return f'"{"".join(pieces)}"' if is_string else None
            if (yield from self._delimiters.sees_end_of_value(must_be_sure=True)):
                bare = cursor.since(start).strip()
                return (
                    None if not bare or _NOT_IN_BARE_STRINGS.search(bare) else f'"{escape(bare)}"'
                )
            pieces.append(escape(cursor.take()))

    @property
    def _is_token(self) -> bool:
        """Whether the quote is a special token, which cannot be part of a string."""
        return is_tag_like(self._quoting.quote)

    def _begins_with_damaged_quote(self, start: int) -> bool:
        return self._is_token and self._cursor.since(start).startswith(self._quoting.quote[:2])

    def _accept_quote(self) -> Reading[bool]:
        cursor = self._cursor
        if (yield from cursor.accept_literal(self._quoting.quote)):
            return True
        before = cursor.tell()
        if self._is_token and (yield from accept_near(cursor, self._quoting.quote)):
            holds_exact_quote = self._quoting.quote in cursor.since(before)  # As in `a<<|"|>`.
            if not holds_exact_quote and (
                yield from self._delimiters.sees_end_of_value(must_be_sure=True)
            ):
                cursor.note_guess()
                return True
            cursor.seek(before)
        return False

    def _is_closing_quote(self, has_inner_quote: bool) -> Reading[bool]:
        """Return whether the quote that was just read ends the string. A token may be doubled."""
        cursor = self._cursor
        if (yield from self._delimiters.sees_end_of_value(must_be_sure=has_inner_quote)):
            return True
        after_quote = cursor.tell()
        if (yield from cursor.accept_literal(self._quoting.quote)):
            if (yield from self._delimiters.sees_end_of_value(must_be_sure=True)):
                if self._is_token:
                    cursor.note_guess()
                    return True
                if not has_inner_quote:
                    raise Malformed  # It is doubled, or the string ends with a quote.
            cursor.seek(after_quote)
        return False

    def _check_inner_quote(self, is_first_character: bool) -> Reading[None]:
        """Raise `Malformed` unless the quote that was just read can only be part of the string."""
        cursor = self._cursor
        recent_text = cursor.since(max(0, cursor.tell() - _KEY_LOOKBACK))
        is_plain = len(self._quoting.quote) == 1
        if not is_plain or is_first_character or _KEY_BEFORE_QUOTE.search(recent_text):
            raise Malformed
        if _OPERATOR.match((yield from cursor.peek(_OPERATOR_LOOKAHEAD))):
            raise Malformed

    def _find_closing_quote(self) -> Reading[int]:
        """Look ahead for a quote that ends the string as it is written. Return its offset, or 0."""
        cursor = self._cursor
        before = cursor.tell()
        found = 0
        try:
            while not found:
                yield from copy_contents(
                    cursor, discard, self._quoting, re.compile(self._quoting.stop)
                )
                if (yield from cursor.accept_literal(self._quoting.quote)):
                    if (yield from self._delimiters.sees_end_of_value(must_be_sure=False)):
                        found = cursor.tell()
                    break
                cursor.take()
        except Malformed:
            found = cursor.tell() if cursor.cut else 0  # What a limit cut is never repaired.
        cursor.seek(before)
        return found
