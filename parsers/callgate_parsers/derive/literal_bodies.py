"""The recognisers of bodies whose values are literals, in JSON, Python's or Gemma's notation."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from callgate_parsers.bodies.gemma_call import GemmaCall
from callgate_parsers.bodies.json_call import JsonCall
from callgate_parsers.bodies.named_json import NamedJson
from callgate_parsers.bodies.python_call import PythonCall
from callgate_parsers.derive.probes import FIRST, KEY_A, KEY_B, VALUE_A, ProbeCall
from callgate_parsers.derive.samples import (
    CallSamples,
    RecognisedBody,
    Span,
    SpanFinder,
    first_key,
    last_value_end,
    name_start,
)

_PYTHON_CALL = re.compile(
    rf"{FIRST.name}"
    # Some templates write the tool's name, and then a call to a function with a fixed name.
    rf"(?P<infix>\s(?:(?!{FIRST.name}|{FIRST.id})[^(])*\w|)"
    # Some forget the quotes or the commas. Their models write proper Python all the same.
    rf"\(\s*{KEY_A} ?= ?['\"]?{VALUE_A}['\"]?(?P<separator>,\s*|){KEY_B}"
)
_GEMMA_CALL = re.compile(
    rf"{FIRST.name}\{{\s*{KEY_A}: ?(?P<quote>\S+?){VALUE_A}(?P=quote)(?P<separator>,\s*){KEY_B}"
)


def recognise_json_call(samples: CallSamples) -> RecognisedBody:
    """Recognise `{"name": "f", "arguments": {…}}`, whatever its keys are called."""
    text = samples.one_call
    start, end = _call_object_span(text, FIRST)
    arguments_start, arguments_end = _arguments_span(text, FIRST)
    layout = text[start:arguments_start] + "{arguments}" + text[arguments_end:end]
    return RecognisedBody(JsonCall(samples.to_marker(layout)), _call_object_span)


def recognise_named_json(samples: CallSamples) -> RecognisedBody:
    """Recognise a name, then any text, then the arguments in JSON."""

    def find_span(text: str, call: ProbeCall) -> Span:
        _, arguments_end = _arguments_span(text, call)
        return name_start(text, call), arguments_end

    text = samples.one_call
    name_end = name_start(text, FIRST) + len(FIRST.name)
    arguments_start, _ = _arguments_span(text, FIRST)
    infix = samples.to_marker(text[name_end:arguments_start])
    return RecognisedBody(NamedJson(infix), find_span)


def recognise_python_call(samples: CallSamples) -> RecognisedBody:
    """Recognise `f(a="x", b="y")`."""
    found = _PYTHON_CALL.search(samples.one_call)
    if not found:
        raise ValueError("not a Python call")
    body = PythonCall(
        separator=found["separator"] or ", ",
        quotes_all=_quotes_numbers(samples, quote='"'),
        infix=found["infix"],
    )
    return RecognisedBody(body, _from_name_to(")"))


def recognise_gemma_call(samples: CallSamples) -> RecognisedBody:
    """Recognise `f{a:<quote>x<quote>,b:<quote>y<quote>}`, whatever its quote is."""
    found = _GEMMA_CALL.search(samples.one_call)
    if not found:
        raise ValueError("not a Gemma call")
    body = GemmaCall(
        quote=found["quote"],
        sorts_keys=samples.sorts_keys(),
        separator=found["separator"],
        quotes_all=_quotes_numbers(samples, found["quote"]),
    )
    return RecognisedBody(body, _from_name_to("}"))


def _call_object_span(text: str, call: ProbeCall) -> Span:
    """Return the span of the JSON object that has the call's name as one of its values."""

    def is_call(value: Any) -> bool:
        return isinstance(value, dict) and call.name in value.values()

    return _json_span(text, call, is_call)


def _arguments_span(text: str, call: ProbeCall) -> Span:
    """Return the span of the call's arguments, which are an object or a string that holds one."""

    def is_arguments(value: Any) -> bool:
        decoded = json.loads(value) if isinstance(value, str) else value
        return bool(decoded == call.arguments)

    return _json_span(text, call, is_arguments)


def _json_span(text: str, call: ProbeCall, fits: Callable[[Any], bool]) -> Span:
    """Search backwards from the call's first key for a JSON object or string that `fits`."""
    for start in range(text.index(first_key(call)), -1, -1):
        if text[start] in '{"':
            with suppress(ValueError):
                value, end = json.JSONDecoder().raw_decode(text, start)
                if fits(value):
                    return start, end
    raise ValueError("no such value")


def _quotes_numbers(samples: CallSamples, quote: str) -> bool:
    return f"{quote}7{quote}" in samples.render_arguments({KEY_A: 7})


def _from_name_to(close_bracket: str) -> SpanFinder:
    """Return the `SpanFinder` of a body that ends with this bracket."""

    def find_span(text: str, call: ProbeCall) -> Span:
        end = text.index(close_bracket, last_value_end(text, call)) + len(close_bracket)
        return name_start(text, call), end

    return find_span
