"""The events that a parser reports, and the message that they add up to.

A call is a `CallStart`, any number of `CallArguments`, and a `CallEnd`. Calls never overlap.
"""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from msgspec import Struct


class Text(Struct, frozen=True):
    """A piece of the answer."""

    text: str


class Reasoning(Struct, frozen=True):
    """A piece of the model's thinking."""

    text: str


class CallStart(Struct, frozen=True):
    """A call opens. `index` counts calls from 0, and `name` is whole."""

    index: int
    name: str


class CallArguments(Struct, frozen=True):
    """A piece of the open call's arguments, as JSON text."""

    index: int
    text: str


class CallEnd(Struct, frozen=True):
    """The open call ends. Unless it is `complete`, it was cut or malformed and must not be run."""

    index: int
    complete: bool


Event = Text | Reasoning | CallStart | CallArguments | CallEnd


def coalesce(events: Iterable[Event]) -> list[Event]:
    """Join neighbouring pieces of the answer, of the reasoning or of a call's arguments."""
    joined: list[Event] = []
    for kind, group in groupby(events, type):
        same: list[Any] = list(group)
        if len(same) == 1 or kind is CallStart or kind is CallEnd:
            joined += same
            continue
        text = "".join([piece.text for piece in same])
        joined.append(kind(same[0].index, text) if kind is CallArguments else kind(text))
    return joined


class Call(Struct, frozen=True):
    """One call of a message. `arguments` is JSON text, which may be invalid unless `complete`."""

    name: str
    arguments: str
    complete: bool = True


class Message(Struct, frozen=True):
    """A whole reply: its answer, its reasoning and its calls."""

    content: str
    reasoning: str
    calls: list[Call]


def collect(events: Iterable[object]) -> Message:
    """Add events up to a message. Objects that are not a parser's events are ignored."""
    content: list[str] = []
    reasoning: list[str] = []
    names: dict[int, str] = {}
    arguments: dict[int, list[str]] = {}
    complete: set[int] = set()
    for event in events:
        match event:
            case Text(text):
                content.append(text)
            case Reasoning(text):
                reasoning.append(text)
            case CallStart(index, name):
                names[index] = name
                arguments[index] = []
            case CallArguments(index, text):
                arguments[index].append(text)
            case CallEnd(index, complete=True):
                complete.add(index)
    calls = [
        Call(name, "".join(arguments[index]), complete=index in complete)
        for index, name in names.items()
    ]
    return Message("".join(content), "".join(reasoning), calls)
