"""A Python call with keyword arguments: `f(n=3)`."""

from dataclasses import dataclass

from callgate_parsers.bodies.keywords import KeywordCall
from callgate_parsers.values.json_literals import JsonLiterals
from callgate_parsers.values.python_literals import PYTHON


@dataclass(frozen=True)
class PythonCall(KeywordCall):
    separator: str = ", "
    quotes_all: bool = False
    infix: str = ""
    punctuation = ("(", "=", ")")

    @property
    def literals(self) -> JsonLiterals:
        return PYTHON
