"""A format: how one family of models writes calls and reasoning."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property
from typing import Any

from callgate_parsers.parser import Parser, StreamParser
from callgate_parsers.syntax import THINK, CallSyntax, Envelope, ReasoningSyntax

Tools = Sequence[Mapping[str, Any]]
"""Tools as Chat Completions declares them."""


class FormatError(ValueError):
    """There is no such format, or none can be derived from the template."""


@dataclass(frozen=True)
class Format:
    """The first of `calls` is what the model was trained to write. The others are read too."""

    calls: Sequence[CallSyntax] = ()
    reasoning: ReasoningSyntax | None = THINK
    envelope: Envelope = Envelope()  # noqa: RUF009
    template: str | None = field(default=None, repr=False)  # For models whose own template has no tools.
    short_ids: bool = False  # Whether call ids are nine letters and digits, as Mistral's are.

    def __post_init__(self) -> None:
        object.__setattr__(self, "calls", tuple(self.calls))

    def parser(self, tools: Tools | None = None, prompt: str = "") -> Parser:
        """A parser for one reply. Without tools it finds no calls. `prompt` may be just the prompt's tail."""
        return StreamParser(tuple(self.calls), self.reasoning, self.envelope, schemas_of(tools), prompt)

    def unstreamed(self) -> "Format":
        """The format for a reply that is sent whole. Only vLLM's plugins have other code for that."""
        return self

    def uses(self, token: str) -> bool:
        """Whether this special token is part of a marker, so that the parser must see it."""
        return any(token in marker for marker in self._markers)

    @cached_property
    def _markers(self) -> list[str]:
        parts = (*self.calls, self.reasoning, self.envelope)
        return list(_texts(tuple(astuple(part) for part in parts if part)))


def schemas_of(tools: Tools | None) -> dict[str, Any]:
    functions = (tool.get("function", tool) for tool in tools or ())
    return {function["name"]: function.get("parameters") for function in functions if "name" in function}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple):
        for each in value:
            yield from _texts(each)
