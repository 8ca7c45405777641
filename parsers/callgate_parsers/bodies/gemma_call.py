"""The body that Gemma writes: `f{n:3,s:<|"|>text<|"|>}`."""

from dataclasses import dataclass
from functools import cached_property

from callgate_parsers.bodies.keyword_call import KeywordCall
from callgate_parsers.bodies.keyword_delimiters import Punctuation
from callgate_parsers.values.gemma_literals import GemmaLiterals
from callgate_parsers.values.python_literals import PythonLiterals


@dataclass(frozen=True)
class GemmaCall(KeywordCall):
    """A body that is the tool's name and then an object in Gemma's notation.

    `KeywordCall` explains `separator` and `quotes_all`.
    """

    quote: str = '<|"|>'  # The token on both sides of a string.
    sorts_keys: bool = False  # Whether the template writes keys in alphabetical order.
    separator: str = ","
    quotes_all: bool = False

    punctuation = Punctuation(open_bracket="{", assign=":", close_bracket="}")

    @cached_property
    def literals(self) -> PythonLiterals:
        return GemmaLiterals(self.quote, self.sorts_keys)
