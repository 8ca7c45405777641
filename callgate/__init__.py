"""Callgate's Python API. Importing it loads neither Ray nor torch."""

from callgate.application import build_app
from callgate_parsers.events import Call, CallArguments, CallEnd, CallStart, Event, Message, Reasoning, Text, collect
from callgate_parsers.format import Format, FormatError
from callgate_parsers.parser import Parser
from callgate_parsers.presets import get_format

__all__ = [
    "Call",
    "CallArguments",
    "CallEnd",
    "CallStart",
    "Event",
    "Format",
    "FormatError",
    "Message",
    "Parser",
    "Reasoning",
    "Text",
    "build_app",
    "collect",
    "get_format",
]
