"""What Python's calls and Gemma's share: a name, then keys with literal values, in brackets."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from callgate_parsers.bodies.keyword_delimiters import Delimiters, Punctuation
from callgate_parsers.bodies.keyword_reader import KeywordReader
from callgate_parsers.bodies.run_markers import RunMarkers
from callgate_parsers.core.cursor import Cursor, Reading
from callgate_parsers.core.writers import CallWriter
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.members import object_members
from callgate_parsers.grammar.rules import Rule, Rules
from callgate_parsers.values.literal_grammar import LiteralGrammar
from callgate_parsers.values.python_literals import PythonLiterals
from callgate_parsers.values.quoted_grammar import quoted_value


class KeywordCall(ABC):
    """The base class of bodies with this shape:

        NAME infix open_bracket KEY assign VALUE separator KEY assign VALUE close_bracket

    The words in lower case are attributes of the class or of its `punctuation`.
    """

    punctuation: ClassVar[Punctuation]
    infix = ""
    separator: str  # A comma, with the whitespace that the template puts after it.
    quotes_all: bool  # Whether the template puts quotes around values of every type.
    opening = ""
    is_translated = True

    @property
    @abstractmethod
    def literals(self) -> PythonLiterals:
        """The notation of the values."""

    @property
    def _arguments_start(self) -> str:
        return self.infix + self.punctuation.open_bracket

    def read(self, cursor: Cursor, call: CallWriter, run: RunMarkers) -> Reading[None]:
        delimiters = Delimiters(
            cursor=cursor, call=call, run=run, punctuation=self.punctuation, literals=self.literals
        )
        return KeywordReader(delimiters).read(self.infix)

    def write(self, arguments: Mapping[str, Any], **fields: str) -> str:
        keys = sorted(arguments, key=str.lower) if self.literals.sorts_keys else arguments
        _, assign, close_bracket = self.punctuation
        members = self.separator.join(
            self._key_text(key) + assign + self.literals.dump(arguments[key]) for key in keys
        )
        return fields["name"] + self._arguments_start + members + close_bracket

    def _key_text(self, key: str) -> str:
        """Return the key bare if it can be read back that way, and otherwise in quotes."""
        can_be_bare = key and key == key.strip(" '\"") and not self.punctuation.key_end.search(key)
        return key if can_be_bare else self.literals.dump(key)

    def grammar(self, name: str, rules: Rules) -> elements.Element:
        members = object_members(
            rules.root,
            rules,
            member=partial(self._member_grammar, rules=rules),
            separator=self.separator,
            sort_keys=self.literals.sorts_keys,
        )
        close_bracket = self.punctuation.close_bracket
        return elements.sequence(name, self._arguments_start, members, close_bracket)

    def _member_grammar(self, key: str | None, rule: Rule, rules: Rules) -> elements.Element:
        key_grammar = elements.WORD if key is None else self._key_text(key)
        value = LiteralGrammar(self.literals, rules).value(rule)
        if self.quotes_all:
            quoted = quoted_value(rule, rules, quote=self.literals.quotes[0])
            if quoted:
                value = elements.either(value, quoted)
        return elements.sequence(key_grammar, self.punctuation.assign, value)
