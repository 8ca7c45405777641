"""What a recogniser of one kind of body gives, and how probe words become placeholders again."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from callgate_parsers.bodies import Body
from callgate_parsers.derive.probes import FIRST, SECOND, ProbeCall, Reply
from callgate_parsers.derive.turns import Turns

_COUNTER = re.compile(r"(?<![A-Za-z0-9])[012](?![A-Za-z0-9])")


@dataclass(frozen=True)
class Shape:
    body: Body
    span: Callable[[str, ProbeCall], tuple[int, int]]  # Where a probe call's body is in a text. May raise ValueError.


class Samples:
    def __init__(self, turns: Turns) -> None:
        self.turns = turns
        self.one = self.of(FIRST)
        self.two = self.of(FIRST, SECOND)
        self._counts = bool(set(_COUNTER.findall(self.two)) - set(_COUNTER.findall(self.one)))

    def of(self, *calls: ProbeCall) -> str:
        return self.turns.spoken(Reply(calls=calls))

    def masked(self, marker: str) -> str:
        for call in (FIRST, SECOND):
            marker = marker.replace(call.id, "{id}").replace(call.name, "{name}")
            for key in call.arguments:
                marker = marker.replace(key, "{key}")
        return (
            _COUNTER.sub("{index}", marker) if self._counts or self.turns.prober.conventions.ids == "named" else marker
        )


def name_place(text: str, call: ProbeCall) -> int:
    """Where the body's own name is. An envelope may name the tool before that."""
    return text.rindex(call.name, 0, text.index(min(call.arguments)))


def values_end(text: str, call: ProbeCall) -> int:
    last = call.arguments[max(call.arguments)]
    return text.index(last) + len(last)
