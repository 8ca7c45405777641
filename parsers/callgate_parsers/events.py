"""What a parser reports, and the message that its reports add up to."""

from collections.abc import Iterable
from itertools import groupby

from msgspec import Struct, structs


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
    """Join neighbouring pieces of the same text."""
    joined: list[Event] = []
    for _, group in groupby(events, type):
        first, *rest = group
        if rest and isinstance(first, Text | Reasoning | CallArguments):
            text = "".join(piece.text for piece in (first, *rest) if isinstance(piece, type(first)))
            joined.append(structs.replace(first, text=text))
        else:
            joined += first, *rest
    return joined


class Call(Struct, frozen=True):
    name: str
    arguments: str
    complete: bool = True


class Message(Struct, frozen=True):
    content: str
    reasoning: str
    calls: list[Call]


def collect(events: Iterable[object]) -> Message:
    """Fold events into the message that they spell."""
    content: list[str] = []
    reasoning: list[str] = []
    calls: dict[int, tuple[str, list[str]]] = {}
    whole: set[int] = set()
    for event in events:
        match event:
            case Text(text):
                content.append(text)
            case Reasoning(text):
                reasoning.append(text)
            case CallStart(index, name):
                calls[index] = (name, [])
            case CallArguments(index, text):
                calls[index][1].append(text)
            case CallEnd(index, True):
                whole.add(index)
    return Message(
        "".join(content),
        "".join(reasoning),
        [Call(name, "".join(pieces), index in whole) for index, (name, pieces) in calls.items()],
    )
