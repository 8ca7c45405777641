"""Formats by name: the presets, and those that plugins and installed packages add."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib.metadata import entry_points

from callgate_parsers.events import Event, Text
from callgate_parsers.format import Format, FormatError, Tools
from callgate_parsers.parser import Parser
from callgate_parsers.presets import PRESETS

ENTRY_POINT_GROUP = "callgate.formats"

ParserClass = Callable[[Tools, str], Parser]
"""Takes the tools and the prompt's tail."""

_registered: dict[str, Format] = {}


@dataclass(frozen=True)
class CodedFormat(Format):
    """A format that a parser class reads. It has no description, so no grammar can be built from it."""

    parser_class: ParserClass = field(kw_only=True)

    def parser(self, tools: Tools | None = None, prompt: str = "") -> Parser:
        prose = super().parser(None, prompt)
        return _Chain(prose, self.parser_class(tools, prompt)) if tools else prose

    def uses(self, token: str) -> bool:
        return True


class _Chain:
    """Takes the reasoning out, and gives the rest to the class."""

    def __init__(self, prose: Parser, calls: Parser) -> None:
        self._prose = prose
        self._calls = calls

    def feed(self, text: str) -> list[Event]:
        return self._pass_on(self._prose.feed(text))

    def finish(self, cut: bool = False) -> list[Event]:
        return [*self._pass_on(self._prose.finish(cut)), *self._calls.finish()]

    def _pass_on(self, events: list[Event]) -> list[Event]:
        return [each for event in events for each in (self._calls.feed(event.text) if type(event) is Text else [event])]


def register_format(names: str | Iterable[str], format: Format | ParserClass) -> None:
    """Add a format, or replace one, under one name or several."""
    if not isinstance(format, Format):
        if not (hasattr(format, "feed") and hasattr(format, "finish")):
            raise FormatError(f"{format!r} is neither a Format nor a class with `feed` and `finish`")
        format = CodedFormat(parser_class=format)
    _registered.update({name: copy(format) for name in ([names] if isinstance(names, str) else names)})


def registered() -> dict[str, Format]:
    return _registered.copy()


def format_names() -> list[str]:
    return sorted({*PRESETS, *_registered, *entry_points(group=ENTRY_POINT_GROUP).names})


def get_format(name: str) -> Format:
    if name not in _registered and name not in PRESETS:
        for entry in entry_points(group=ENTRY_POINT_GROUP, name=name):
            try:
                register_format(name, entry.load())
            except Exception as error:
                raise FormatError(f"cannot load the format {name!r} from {entry.value}: {error}") from error
    if found := _registered.get(name) or PRESETS.get(name):
        return found
    nearest = get_close_matches(name, format_names(), n=1, cutoff=0)[0]
    raise FormatError(f"there is no format named {name!r}; did you mean {nearest!r}?")
