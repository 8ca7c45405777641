"""This package is Callgate's Python API. Importing it loads neither Ray nor torch."""

from callgate.application import build_app, build_model, build_routers
from callgate.llm import LLM
from callgate_parsers.bodies.gemma_call import GemmaCall
from callgate_parsers.bodies.json_call import JsonCall
from callgate_parsers.bodies.named_json import NamedJson
from callgate_parsers.bodies.python_call import PythonCall
from callgate_parsers.bodies.tag import Tag
from callgate_parsers.bodies.tagged import Tagged
from callgate_parsers.core.events import (
    Call,
    CallArguments,
    CallEnd,
    CallStart,
    Event,
    Message,
    Reasoning,
    Text,
    collect,
)
from callgate_parsers.derive.analysis import detect_format
from callgate_parsers.formats.format import Format, FormatError
from callgate_parsers.formats.registry import format_names, get_format, register_format
from callgate_parsers.streaming.parser import Parser
from callgate_parsers.streaming.syntax import CallSyntax, Envelope, ReasoningSyntax
from callgate_router.core.errors import ConfigError, RequestError

__all__ = [
    "LLM",
    "Call",
    "CallArguments",
    "CallEnd",
    "CallStart",
    "CallSyntax",
    "ConfigError",
    "Envelope",
    "Event",
    "Format",
    "FormatError",
    "GemmaCall",
    "JsonCall",
    "Message",
    "NamedJson",
    "Parser",
    "PythonCall",
    "Reasoning",
    "ReasoningSyntax",
    "RequestError",
    "Tag",
    "Tagged",
    "Text",
    "build_app",
    "build_model",
    "build_routers",
    "collect",
    "detect_format",
    "format_names",
    "get_format",
    "register_format",
]
