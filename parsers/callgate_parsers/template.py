"""A chat template, rendered as `transformers` renders it, in a sandbox."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import meta, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser

from callgate_parsers.sandbox import Sandbox

Json = Mapping[str, Any]
_usual_json = json.JSONEncoder(ensure_ascii=False).encode


class TemplateError(ValueError):
    """The template is not valid Jinja, or it refused or failed on a conversation."""


class _Generation(Extension):
    """`{% generation %}` marks text for training, and changes nothing in a prompt."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _strftime_now(format: str) -> str:
    """The start of the UTC day, so that every router builds the same prompt and the prefix cache hits."""
    return datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0).strftime(format)


def _tojson(value: object, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    if ensure_ascii or indent is not None or options:
        return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)
    return _usual_json(value)


_ENVIRONMENT = Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
_ENVIRONMENT.filters["tojson"] = _tojson
_ENVIRONMENT.globals.update(raise_exception=_raise_exception, strftime_now=_strftime_now)


class Template:
    def __init__(self, source: str, defaults: Json | None = None) -> None:
        """`defaults` are variables, such as the special tokens."""
        try:
            tree = _ENVIRONMENT.parse(source)
            self.variables = meta.find_undeclared_variables(tree)
            self._compiled = _ENVIRONMENT.from_string(tree)
        except jinja2.TemplateSyntaxError as error:
            raise TemplateError(f"line {error.lineno} of the chat template: {error.message}") from None
        self.source = source
        self.defaults = defaults or {}

    def render(
        self,
        messages: Sequence[Json],
        tools: Sequence[Json] | None = None,
        add_generation_prompt: bool = True,
        arguments: Json | None = None,
    ) -> str:
        variables = {"documents": None, **self.defaults, **(arguments or {})}
        variables.update(messages=messages, tools=tools, add_generation_prompt=add_generation_prompt)
        try:
            return self._compiled.render(variables)
        except Exception as error:  # A template is a program, and can fail in any way.
            raise TemplateError(str(error)) from error
