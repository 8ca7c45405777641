"""`Format`, the description from which parsers and grammars are made."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property
from typing import Any

from callgate_parsers.streaming.parser import Parser, StreamParser
from callgate_parsers.streaming.syntax import THINK, CallSyntax, Envelope, ReasoningSyntax

Tools = Sequence[Mapping[str, Any]]
"""Tools as Chat Completions declares them."""


class FormatError(ValueError):
    """There is no such format, or none can be derived from the template."""


@dataclass(frozen=True)
class Format:
    """How one family of models writes calls and reasoning.

    A format is plain data, so it can be derived from a template, compared and printed:

        Format([CallSyntax("<tool_call>", JsonCall(), "</tool_call>")])
    """

    # The parser reads all of these. The first is the one that the model was trained to write.
    calls: Sequence[CallSyntax] = ()
    reasoning: ReasoningSyntax | None = THINK
    envelope: Envelope = Envelope()  # noqa: RUF009
    # A chat template, for models whose own cannot show tools.
    template: str | None = field(default=None, repr=False)
    # Whether call ids are nine letters and digits, as Mistral's are.
    short_ids: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "calls", tuple(self.calls))  # A list would not be hashable.

    def parser(self, tools: Tools | None = None, prompt: str = "") -> Parser:
        """Return a parser for one reply. Without tools, it finds no calls.

        The prompt shows whether the reply begins inside reasoning. Its tail is enough.
        """
        return StreamParser(
            calls=tuple(self.calls),
            reasoning=self.reasoning,
            envelope=self.envelope,
            schemas=schemas_of(tools),
            prompt=prompt,
        )

    def unstreamed(self) -> "Format":
        """Return the format to use for a reply that is not streamed.

        That is this format, except for a vLLM plugin, which parses whole replies with other code.
        """
        return self

    def uses(self, token: str) -> bool:
        """Return whether this special token is part of a marker, so that the parser must see it."""
        return any(token in marker for marker in self._markers)

    @cached_property
    def _markers(self) -> list[str]:
        """Every string in the description."""
        parts = (*self.calls, self.reasoning, self.envelope)
        return list(_strings_in(tuple(astuple(part) for part in parts if part)))


def schemas_of(tools: Tools | None) -> dict[str, Any]:
    """Return each tool's parameter schema by its name. A tool may lack the `function` wrapper."""
    schemas = {}
    for tool in tools or ():
        function = tool.get("function", tool)
        if "name" in function:
            schemas[function["name"]] = function.get("parameters")
    return schemas


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _strings_in(item)
