"""Rendering a chat template.

Templates are written for `transformers`, so they get the same Jinja options, filters and functions
as they do there.
"""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import meta, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser

from callgate_parsers.templates.sandbox import Sandbox

Json = Mapping[str, Any]

# For speed: given any option, `json.dumps` makes a new encoder on every call.
_default_tojson = json.JSONEncoder(ensure_ascii=False).encode


class TemplateError(ValueError):
    """The template is not valid Jinja, or it refused or failed on a conversation."""


class TemplateCrash(TemplateError):
    """The template failed by a fault of its own, and not by calling `raise_exception`."""


class _Generation(Extension):
    """The `{% generation %}` tag. It marks text for training, and changes nothing in a prompt."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def strftime_now(format: str) -> str:
    """Format the start of the current UTC day, which templates get in place of the time.

    That way every router builds the same prompt all day, and the prefix cache hits.
    """
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return midnight.strftime(format)


def _tojson(
    value: object, ensure_ascii: bool = False, indent: int | None = None, **options: Any
) -> str:
    """The `tojson` filter. Unlike Jinja's own, it neither escapes HTML nor sorts keys."""
    if ensure_ascii or indent is not None or options:
        return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)
    return _default_tojson(value)


_ENVIRONMENT = Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
_ENVIRONMENT.filters["tojson"] = _tojson
_ENVIRONMENT.globals.update(raise_exception=_raise_exception, strftime_now=strftime_now)


class Template:
    """A compiled chat template. `variables` are the names that it reads and does not set itself."""

    # The variables that no client may set.
    reserved = frozenset({"messages", "tools", "chat_template", "add_generation_prompt"})

    def __init__(self, source: str, defaults: Json | None = None) -> None:
        """`defaults` are variables for every rendering, such as the special tokens."""
        try:
            tree = _ENVIRONMENT.parse(source)
            self.variables = meta.find_undeclared_variables(tree)
            self._compiled = _ENVIRONMENT.from_string(tree)
        except jinja2.TemplateSyntaxError as error:
            message = f"line {error.lineno} of the chat template: {error.message}"
            raise TemplateError(message) from None
        self.source = source
        self.defaults = defaults or {}

    def render(
        self,
        messages: Sequence[Json],
        tools: Sequence[Json] | None = None,
        add_generation_prompt: bool = True,
        arguments: Json | None = None,
    ) -> str:
        """Return the prompt, or raise `TemplateError`. `arguments` are further variables."""
        variables = {
            "documents": None,
            **self.defaults,
            **(arguments or {}),
            "messages": messages,
            "tools": tools,
            "add_generation_prompt": add_generation_prompt,
        }
        try:
            return self._compiled.render(variables)
        except TemplateError:
            raise
        except Exception as error:  # A template is a program, and can fail in any way.
            raise TemplateCrash(str(error)) from error
