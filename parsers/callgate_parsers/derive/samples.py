"""What the recognisers of bodies work on, and what they return.

A recogniser is a function from `CallSamples` to a `RecognisedBody`. It raises `ValueError` if the
samples are not of its kind. So does `str.index`, so a probe's word that is missing needs no check.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from callgate_parsers.bodies import Body
from callgate_parsers.derive.probes import (
    FIRST,
    KEY_A,
    KEY_B,
    SECOND,
    VALUE_A,
    VALUE_B,
    ProbeCall,
    Reply,
)
from callgate_parsers.derive.turns import Turns

Span = tuple[int, int]
"""Where something begins and ends in a text."""

SpanFinder = Callable[[str, ProbeCall], Span]
"""Finds a probe call's body in a text, or raises `ValueError`."""

# A digit that stands alone, and could be the number of a first or second call.
_CALL_NUMBER = re.compile(r"(?<![A-Za-z0-9])[012](?![A-Za-z0-9])")


@dataclass(frozen=True)
class RecognisedBody:
    """A body's description, and the way to find such bodies, so that markers can be told apart."""

    body: Body
    find_span: SpanFinder


class CallSamples:
    """The texts that a template writes for probe calls."""

    def __init__(self, turns: Turns) -> None:
        self.turns = turns
        self.one_call = self.render(FIRST)
        self.two_calls = self.render(FIRST, SECOND)
        # The template numbers its calls if a second call brings a new number, or if ids have one.
        numbers_in_one = set(_CALL_NUMBER.findall(self.one_call))
        has_new_number = not numbers_in_one.issuperset(_CALL_NUMBER.findall(self.two_calls))
        self._numbers_calls = has_new_number or turns.prober.conventions.ids == "named"

    def render(self, *calls: ProbeCall) -> str:
        return self.turns.bare_text(Reply(calls=calls))

    def render_arguments(self, arguments: dict[str, Any]) -> str:
        """Return the text of the call `FIRST` with these arguments."""
        return self.render(FIRST.having(**arguments))

    def sorts_keys(self) -> bool:
        """Return whether the template writes keys in alphabetical order."""
        text = self.render_arguments({KEY_B: VALUE_B, KEY_A: VALUE_A})
        return text.find(KEY_A) < text.find(KEY_B)

    def to_marker(self, text: str) -> str:
        """Make a marker of a piece of a sample, with placeholders for the probes' own words."""
        for call in (FIRST, SECOND):
            text = text.replace(call.id, "{id}").replace(call.name, "{name}")
            for key in call.arguments:
                text = text.replace(key, "{key}")
        if self._numbers_calls:
            text = _CALL_NUMBER.sub("{index}", text)
        return text


def first_key(call: ProbeCall) -> str:
    return min(call.arguments)


def last_key(call: ProbeCall) -> str:
    return max(call.arguments)


def name_start(text: str, call: ProbeCall) -> int:
    """Return where the body's own name begins. A marker before it may name the tool too."""
    return text.rindex(call.name, 0, text.index(first_key(call)))


def last_value_end(text: str, call: ProbeCall) -> int:
    last_value = call.arguments[last_key(call)]
    return text.index(last_value) + len(last_value)
