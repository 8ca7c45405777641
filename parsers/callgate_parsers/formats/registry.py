"""The registry of formats by name.

A name is looked up in these places, in order:

1. The formats of the plugin that is running, if one is. No other plugin or model sees them.
2. The formats that the program has registered, outside any plugin.
3. The presets.
4. The entry points of installed packages.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.metadata import entry_points

from callgate_parsers.core.events import Event, Text
from callgate_parsers.core.spelling import suggest
from callgate_parsers.formats.format import Format, FormatError, Tools
from callgate_parsers.formats.presets import PRESETS
from callgate_parsers.streaming.parser import Parser

ENTRY_POINT_GROUP = "callgate.formats"

ParserClass = Callable[[Tools, str], Parser]
"""Makes the parser of one reply, from the request's tools and the prompt's tail."""


@dataclass
class PluginFormats:
    """The formats that one run of a plugin has registered. `on_register` hears of each call."""

    formats: dict[str, Format] = field(default_factory=dict)
    on_register: Callable[[], None] | None = None


_global_formats: dict[str, Format] = {}
_current_plugin: ContextVar[PluginFormats | None] = ContextVar("current_plugin", default=None)


@contextmanager
def plugin_scope(plugin: PluginFormats | None) -> Iterator[None]:
    """Make this thread register formats in `plugin`, and look there first. None is no plugin."""
    token = _current_plugin.set(plugin)
    try:
        yield
    finally:
        _current_plugin.reset(token)


@dataclass(frozen=True)
class CodedFormat(Format):
    """A format whose calls a parser class reads. No grammar can be built from it."""

    parser_class: ParserClass = field(kw_only=True)
    # The plugin that made this format. The class runs in its scope.
    plugin: PluginFormats | None = field(
        default_factory=_current_plugin.get, kw_only=True, compare=False, repr=False
    )

    def parser(self, tools: Tools | None = None, prompt: str = "") -> Parser:
        reasoning_parser = super().parser(None, prompt)
        if not tools:
            return reasoning_parser
        with plugin_scope(self.plugin):
            call_parser = self.parser_class(tools, prompt)
        return _ChainedParser(reasoning_parser, call_parser, self.plugin)

    def uses(self, token: str) -> bool:
        """Always true, since nothing tells which special tokens the class looks for."""
        return True


class _ChainedParser:
    """Takes the reasoning out with one parser, and gives the rest of the text to another."""

    def __init__(
        self, reasoning_parser: Parser, call_parser: Parser, plugin: PluginFormats | None
    ) -> None:
        self._plugin = plugin
        self._reasoning_parser = reasoning_parser
        self._call_parser = call_parser

    def feed(self, text: str) -> list[Event]:
        return self._parse_calls(self._reasoning_parser.feed(text))

    def finish(self, cut: bool = False) -> list[Event]:
        events = self._parse_calls(self._reasoning_parser.finish(cut))
        with plugin_scope(self._plugin):  # A plugin's `finish` need not take `cut`.
            return events + self._call_parser.finish()

    def _parse_calls(self, events: list[Event]) -> list[Event]:
        parsed: list[Event] = []
        for event in events:
            if type(event) is Text:
                with plugin_scope(self._plugin):
                    parsed += self._call_parser.feed(event.text)
            else:
                parsed.append(event)
        return parsed


def register_format(names: str | Iterable[str], format: Format | ParserClass) -> None:
    """Add a format, or replace one, under one name or several.

    In a plugin, it is only for the model that names the plugin. Elsewhere, it is for the process.
    """
    if not isinstance(format, Format):
        if not (hasattr(format, "feed") and hasattr(format, "finish")):
            message = f"{format!r} is neither a Format nor a class with `feed` and `finish`"
            raise FormatError(message)
        format = CodedFormat(parser_class=format)
    if isinstance(names, str):
        names = [names]
    plugin = _current_plugin.get()
    registry = plugin.formats if plugin else _global_formats
    registry.update(dict.fromkeys(names, format))
    if plugin and plugin.on_register:
        plugin.on_register()


def format_names() -> list[str]:
    """Return every name that `get_format` knows, sorted."""
    installed = entry_points(group=ENTRY_POINT_GROUP).names
    return sorted({*_loaded_formats(), *installed})


def get_format(name: str) -> Format:
    """Return the format with this name, or raise `FormatError`."""
    if name not in _loaded_formats():
        _load_entry_points(name)
    if format := _loaded_formats().get(name):
        return format
    names = format_names()
    hint = suggest(name, names) or f". There are: {', '.join(names)}"
    raise FormatError(f"there is no format named {name!r}{hint}")


def _loaded_formats() -> dict[str, Format]:
    plugin = _current_plugin.get()
    return {**PRESETS, **_global_formats, **(plugin.formats if plugin else {})}


def _load_entry_points(name: str) -> None:
    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        try:
            # An installed format is for the whole process, even if a plugin is the first to ask.
            with plugin_scope(None):
                register_format(name, entry_point.load())
        except Exception as error:
            message = f"cannot load the format {name!r} from {entry_point.value}: {error}"
            raise FormatError(message) from error
