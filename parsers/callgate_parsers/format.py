"""A format: how one family of models writes calls and reasoning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from callgate_parsers.parser import Parser, StreamParser
from callgate_parsers.syntax import CallSyntax, ReasoningSyntax

Tools = Sequence[Mapping[str, Any]]
"""Tools as Chat Completions declares them."""


class FormatError(ValueError):
    """There is no such format."""


@dataclass(frozen=True)
class Format:
    calls: tuple[CallSyntax, ...] = ()
    reasoning: ReasoningSyntax | None = None

    def parser(self, tools: Tools | None = None, prompt: str = "") -> Parser:
        """A parser for one reply. Without tools it finds no calls. `prompt` may be just the prompt's tail."""
        functions = (tool.get("function", tool) for tool in tools or ())
        schemas = {function["name"]: function.get("parameters") for function in functions if "name" in function}
        return StreamParser(self.calls, self.reasoning, schemas, prompt)

    def uses(self, token: str) -> bool:
        """Whether this special token is part of a marker, so that the parser must see it."""
        markers = [marker or "" for syntax in self.calls for marker in (syntax.start, syntax.between, syntax.end)]
        if self.reasoning:
            markers += [self.reasoning.start, self.reasoning.end]
        return any(token in marker for marker in markers)
