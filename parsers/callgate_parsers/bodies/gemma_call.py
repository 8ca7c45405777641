"""Gemma's call: `f{n:3,s:<|"|>text<|"|>}`."""

from dataclasses import dataclass
from functools import cached_property

from callgate_parsers.bodies.keywords import KeywordCall
from callgate_parsers.values.gemma_literals import GemmaLiterals
from callgate_parsers.values.json_literals import JsonLiterals


@dataclass(frozen=True)
class GemmaCall(KeywordCall):
    quote: str = '<|"|>'
    sorts_keys: bool = False
    separator: str = ","
    quotes_all: bool = False
    punctuation = ("{", ":", "}")

    @cached_property
    def literals(self) -> JsonLiterals:
        return GemmaLiterals(self.quote, self.sorts_keys)
