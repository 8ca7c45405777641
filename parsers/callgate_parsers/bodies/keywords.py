"""The name, then bare keys with literal values, in brackets. Python's calls and Gemma's have this shape."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from callgate_parsers.bodies.broken import kept_if_broken
from callgate_parsers.bodies.name import read_name
from callgate_parsers.cursor import Cursor, Malformed, Reading, Write
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.literals import literal, members
from callgate_parsers.grammar.quoted import quoted_values
from callgate_parsers.grammar.rules import Rules
from callgate_parsers.values.json_literals import JSON, JsonLiterals
from callgate_parsers.values.raw import cast
from callgate_parsers.values.schema import Kinds, Schema
from callgate_parsers.writers import CallWriter


class KeywordCall(ABC):
    opening = ""
    punctuation: ClassVar[tuple[str, str, str]]  # What opens the arguments, what follows a key, and what closes them.
    infix = ""  # Between the name and what opens the arguments.
    separator: str
    quotes_all: bool  # Whether the template puts quotes around values of every type.

    @property
    @abstractmethod
    def literals(self) -> JsonLiterals: ...

    def read(self, cursor: Cursor, call: CallWriter, closers: tuple[str, ...]) -> Reading[None]:
        opener, (_, assign, closer) = self._opener, self.punctuation
        name = yield from read_name(cursor, call, (opener,))
        schema = Schema(call.schemas.get(name))
        yield from cursor.expect(opener)
        before = "{"
        while not (yield from cursor.accept(closer)):
            if call.started:
                yield from cursor.expect(",")
                if (yield from cursor.accept(closer)):
                    break
            key = yield from kept_if_broken(cursor, call, self._key(cursor, assign))
            if not call.started:
                call.start(name)  # Not sooner, since prose too has names before brackets.
            call.write(f"{before}{JSON.dump(key)}: ")
            yield from self._value(cursor, schema.member(key).kinds, call.write)
            before = ", "
        if call.started:
            call.write("}")
        else:
            call.start(name)

    def _key(self, cursor: Cursor, assign: str) -> Reading[str]:
        yield from cursor.skip_space()
        if (yield from cursor.sees_any(self.literals.quotes)):
            pieces: list[str] = []
            yield from self.literals.scalar(cursor, pieces.append)
            key = _decoded(pieces)
        elif not (key := (yield from cursor.take_until(self._key_end)).strip()):
            raise Malformed
        yield from cursor.expect(assign)
        return key

    def _value(self, cursor: Cursor, kinds: Kinds, write: Write) -> Reading[None]:
        """Some templates quote every value, so a string where the schema allows none is cast."""
        yield from cursor.skip_space()
        if "string" in kinds or not (yield from cursor.sees_any(self.literals.quotes)):
            yield from self.literals.value(cursor, write)
            return
        pieces: list[str] = []
        try:
            yield from self.literals.scalar(cursor, pieces.append)
            pieces = [cast(_decoded(pieces), kinds) or "".join(pieces)]
        finally:
            write("".join(pieces))

    @property
    def _opener(self) -> str:
        return self.infix + self.punctuation[0]

    @property
    def _key_end(self) -> re.Pattern[str]:
        return re.compile(rf"[{self.punctuation[1]}\n,(){{}}<]")

    def _written(self, key: str) -> str:
        plain = key and key == key.strip(" '\"") and not self._key_end.search(key)
        return (key if plain else self.literals.dump(key)) + self.punctuation[1]

    def write(self, arguments: Mapping[str, Any], **fields: str) -> str:
        keys = sorted(arguments) if self.literals.sorts_keys else arguments
        inside = self.separator.join(self._written(key) + self.literals.dump(arguments[key]) for key in keys)
        return fields["name"] + self._opener + inside + self.punctuation[2]

    def grammar(self, name: str, rules: Rules) -> elements.Element:
        _, assign, closer = self.punctuation

        def member(key: str | None, rule: Mapping[str, Any]) -> elements.Element:
            written = elements.sequence(elements.WORD, assign) if key is None else self._written(key)
            quoted = quoted_values(rule, rules, self.literals.quotes[0]) if self.quotes_all else []
            return elements.sequence(written, elements.either(literal(self.literals, rule, rules), *quoted))

        inside = members(rules.root, rules, member, self.separator, self.literals.sorts_keys)
        return elements.sequence(name, self._opener, inside, closer)


def _decoded(pieces: list[str]) -> str:
    """Half a character, which only an escape can spell, stays an escape."""
    text: str = json.loads("".join(pieces))
    return text.encode(errors="backslashreplace").decode()
