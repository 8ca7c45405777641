"""Values as Gemma writes them: `{days:3,city:<|"|>Paris<|"|>}`."""

import re
from collections.abc import Mapping
from typing import Any

from callgate_parsers.core.cursor import Cursor, Malformed, Reading, Write
from callgate_parsers.core.near_markers import accept_near
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.strings import raw_string
from callgate_parsers.values.json_literals import JSON
from callgate_parsers.values.python_literals import PythonLiterals
from callgate_parsers.values.strings import Quoting

_BARE_KEY_END = re.compile(r"[:\n,{}\[\]<]")


class GemmaLiterals(PythonLiterals):
    """Gemma's notation. Keys are bare, and a string stands unescaped between two `quote` tokens.

    It also reads keys and values that are written as in JSON or Python.
    """

    comma = ","
    colon = ":"

    def __init__(self, quote: str, sorts_keys: bool) -> None:
        self._quote = quote
        self.quotes = (quote, '"', "'")
        self.sorts_keys = sorts_keys

    @property
    def quotings(self) -> tuple[Quoting, ...]:
        return (Quoting(self._quote, "none"), *super().quotings)

    def accept_quote(self, cursor: Cursor) -> Reading[Quoting | None]:
        if not (yield from cursor.accept_literal(self._quote)):
            if not (yield from accept_near(cursor, self._quote)):
                return (yield from super().accept_quote(cursor))
            cursor.note_guess()
        return Quoting(self._quote, "none")

    def read_key(self, cursor: Cursor, write: Write) -> Reading[None]:
        if (yield from cursor.sees_any(self.quotes)):
            yield from self.read_scalar(cursor, write)
        elif key := (yield from cursor.take_until(_BARE_KEY_END)).strip():
            write(JSON.dump(key))
        else:
            raise Malformed
        yield from self.read_colon(cursor, write)

    def dump_key(self, key: str) -> str:
        needs_quotes = _BARE_KEY_END.search(key) or key != key.strip()
        return self.dump_scalar(key) if needs_quotes else key

    def dump_scalar(self, value: object) -> str:
        return f"{self._quote}{value}{self._quote}" if isinstance(value, str) else JSON.dump(value)

    def key_grammar(self) -> elements.Element:
        return elements.regex(r"[A-Za-z_][A-Za-z0-9_.-]*")

    def string_grammar(self, rule: Mapping[str, Any]) -> elements.Element:
        return elements.sequence(self._quote, raw_string(rule, self._quote), self._quote)
