"""Where readers put what they find. Writers decide when it may leave as an event."""

from collections.abc import Mapping
from typing import Any

from callgate_parsers.cursor import Malformed
from callgate_parsers.events import CallArguments, CallEnd, CallStart, Event, Reasoning, Text

Schemas = Mapping[str, Any]
"""The parameter schema of each declared tool, by name."""


class ProseWriter:
    """Content or reasoning. Whitespace is held until it is clear that it does not just frame markup."""

    def __init__(self, kind: type[Text] | type[Reasoning], events: list[Event]) -> None:
        self._kind = kind
        self._events = events
        self._space: list[str] = []
        self._written = False
        self._after_markup = False

    @property
    def at_boundary(self) -> bool:
        """Whether only whitespace has come since the start or the last markup."""
        return self._after_markup or not self._written

    def write(self, text: str) -> None:
        visible = text.rstrip()
        if not visible:
            self._space.append(text)
            return
        trailing = text[len(visible) :]
        if self._space:
            visible = "".join(self._space) + visible
            self._space.clear()
        if self._after_markup and not self._written:
            visible = _without_framing(visible)
        self._events.append(self._kind(visible))
        self._written, self._after_markup = True, False
        if trailing:
            self._space.append(trailing)

    def markup(self) -> None:
        """Note that a call or a marker stood here."""
        self._after_markup = True

    def close(self) -> None:
        if self._space and not self._after_markup:
            self._events.append(self._kind("".join(self._space)))
        self._space.clear()


def _without_framing(text: str) -> str:
    """Drop leading blank lines but keep the first line's indentation."""
    visible = text.lstrip()
    _, newline, indentation = text[: len(text) - len(visible)].rpartition("\n")
    return indentation + visible if newline else visible


class CallWriter:
    """One call. Nothing leaves before `start`, so until then the text may still turn out to be prose."""

    def __init__(self, index: int, events: list[Event], schemas: Schemas, marked: bool) -> None:
        self.schemas = schemas
        self.marked = marked
        self.named = False  # True once a name that can make a call has been read.
        self.started = False
        self.sound = True  # False once the arguments are known not to be a JSON object.
        self.settled = False  # True once the arguments have been read to their end.
        self._index = index
        self._events = events
        self._held: list[str] = []
        self._empty = True

    def check(self, name: str) -> None:
        """With no marker, only a declared name makes a call."""
        if not name or not (self.marked or name in self.schemas):
            raise Malformed
        self.named = True

    def start(self, name: str) -> None:
        self.check(name)
        self.started = True
        self._events.append(CallStart(self._index, name))
        if self._held:
            self.write("".join(self._held))

    def write(self, text: str) -> None:
        if not self.started:
            self._held.append(text)
        elif text:
            self._empty = False
            self._events.append(CallArguments(self._index, text))

    def end(self, complete: bool) -> None:
        complete = complete and self.sound
        if complete and self._empty:
            self.write("{}")
        self._events.append(CallEnd(self._index, complete))
