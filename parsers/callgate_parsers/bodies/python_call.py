"""The body that is a Python call: `f(n=3, s="text")`."""

from dataclasses import dataclass

from callgate_parsers.bodies.keyword_call import KeywordCall
from callgate_parsers.bodies.keyword_delimiters import Punctuation
from callgate_parsers.values.python_literals import PYTHON, PythonLiterals


@dataclass(frozen=True)
class PythonCall(KeywordCall):
    """A body that is a Python call with keyword arguments. `KeywordCall` explains the fields."""

    separator: str = ", "
    quotes_all: bool = False
    infix: str = ""

    punctuation = Punctuation(open_bracket="(", assign="=", close_bracket=")")

    @property
    def literals(self) -> PythonLiterals:
        return PYTHON
