"""Values as Gemma writes them: keys are bare, and strings stand unescaped between two of the same token."""

import re
from collections.abc import Mapping
from typing import Any

from callgate_parsers.cursor import Cursor, Malformed, Reading, Write
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.strings import raw_string
from callgate_parsers.markers import finder
from callgate_parsers.values.json_literals import JSON, escape
from callgate_parsers.values.python_literals import PythonLiterals

_KEY_END = re.compile(r"[:\n,{}\[\]<]")


class GemmaLiterals(PythonLiterals):
    comma, colon = ",", ":"

    def __init__(self, quote: str, sorts_keys: bool) -> None:
        self._quote = quote
        self.quotes = (quote, '"', "'")  # type: ignore[assignment]
        self.sorts_keys = sorts_keys

    def key(self, cursor: Cursor, write: Write) -> Reading[None]:
        if (yield from cursor.sees_any(self.quotes)):
            yield from self.scalar(cursor, write)
        elif key := (yield from cursor.take_until(_KEY_END)).strip():
            write(JSON.dump(key))
        else:
            raise Malformed

    def scalar(self, cursor: Cursor, write: Write) -> Reading[None]:
        if not (yield from cursor.accept_literal(self._quote)):
            yield from super().scalar(cursor, write)
            return
        write('"')
        while (yield from cursor.copy_until(finder((self._quote,)), lambda text: write(escape(text)))):
            if (yield from cursor.accept_literal(self._quote)):
                write('"')
                return
            write(escape(cursor.take()))
        raise Malformed

    def dump_key(self, key: str) -> str:
        return self.dump_scalar(key) if _KEY_END.search(key) or key != key.strip() else key

    def dump_scalar(self, value: object) -> str:
        return f"{self._quote}{value}{self._quote}" if isinstance(value, str) else JSON.dump(value)

    def key_grammar(self) -> elements.Element:
        return elements.regex(r"[A-Za-z_][A-Za-z0-9_.-]*")

    def string_grammar(self, rule: Mapping[str, Any]) -> elements.Element:
        return elements.sequence(self._quote, raw_string(rule, self._quote), self._quote)
