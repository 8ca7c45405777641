"""Recognisers of the bodies whose values are literals: JSON, Python's and Gemma's."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from callgate_parsers.bodies.gemma_call import GemmaCall
from callgate_parsers.bodies.json_call import JsonCall
from callgate_parsers.bodies.named_json import NamedJson
from callgate_parsers.bodies.python_call import PythonCall
from callgate_parsers.derive.probes import FIRST, ProbeCall
from callgate_parsers.derive.shape import Samples, Shape, name_place, values_end

(_KEY, _VALUE), (_NEXT_KEY, _NEXT_VALUE) = FIRST.arguments.items()


def _json_span(text: str, call: ProbeCall, fits: Callable[[Any], bool]) -> tuple[int, int]:
    """The innermost JSON value around the call's first key that fits."""
    for start in range(text.index(min(call.arguments)), -1, -1):
        if text[start] in '{"':
            with suppress(ValueError):
                value, end = json.JSONDecoder().raw_decode(text, start)
                if fits(value):
                    return start, end
    raise ValueError("no such value")


def _arguments_span(text: str, call: ProbeCall) -> tuple[int, int]:
    return _json_span(
        text, call, lambda value: (json.loads(value) if isinstance(value, str) else value) == call.arguments
    )


def json_call(samples: Samples) -> Shape:
    def span(text: str, call: ProbeCall) -> tuple[int, int]:
        return _json_span(text, call, lambda value: isinstance(value, dict) and call.name in value.values())

    text = samples.one
    (start, end), (inner_start, inner_end) = span(text, FIRST), _arguments_span(text, FIRST)
    return Shape(JsonCall(samples.masked(text[start:inner_start] + "{arguments}" + text[inner_end:end])), span)


def named_json(samples: Samples) -> Shape:
    infix = samples.one[name_place(samples.one, FIRST) + len(FIRST.name) : _arguments_span(samples.one, FIRST)[0]]
    body = NamedJson(samples.masked(infix))
    return Shape(body, lambda text, call: (name_place(text, call), _arguments_span(text, call)[1]))


def python_call(samples: Samples) -> Shape:
    """Some templates forget the quotes or the commas. The format is Python all the same."""
    infix = rf"(\s(?:(?!{FIRST.name}|{FIRST.id})[^(])*\w|)"  # Some write the name, and then call a fixed function.
    found = re.search(rf"{FIRST.name}{infix}\(\s*{_KEY} ?= ?['\"]?{_VALUE}['\"]?(,\s*|){_NEXT_KEY}", samples.one)
    if not found:
        raise ValueError("not a Python call")
    return Shape(PythonCall(found[2] or ", ", _quotes_all(samples, '"'), found[1]), _closed_by(")"))


def gemma_call(samples: Samples) -> Shape:
    found = re.search(rf"{FIRST.name}\{{\s*{_KEY}: ?(\S+?){_VALUE}\1(,\s*){_NEXT_KEY}", samples.one)
    if not found:
        raise ValueError("not a Gemma call")
    return Shape(GemmaCall(found[1], sorts_keys(samples), found[2], _quotes_all(samples, found[1])), _closed_by("}"))


def _quotes_all(samples: Samples, quote: str) -> bool:
    return f"{quote}7{quote}" in samples.of(FIRST.having(**{_KEY: 7}))


def sorts_keys(samples: Samples) -> bool:
    text = samples.of(FIRST.having(**dict(reversed([*FIRST.arguments.items()]))))
    return text.find(_KEY) < text.find(_NEXT_KEY)


def _closed_by(bracket: str) -> Callable[[str, ProbeCall], tuple[int, int]]:
    return lambda text, call: (name_place(text, call), text.index(bracket, values_end(text, call)) + 1)
