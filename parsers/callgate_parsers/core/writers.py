"""The writers, which turn the text that readers find into events.

An event cannot be taken back once a client has it. So a writer holds text for as long as its
meaning is open, and readers need not think about when it is safe to send.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from callgate_parsers.core.cursor import Malformed
from callgate_parsers.core.events import CallArguments, CallEnd, CallStart, Event, Reasoning, Text
from callgate_parsers.core.fit import unwrapped
from callgate_parsers.core.schema import Schema

Schemas = Mapping[str, Any]
"""The parameter schema of each declared tool, by the tool's name."""

_BEFORE_FIRST_VALUE = re.compile(r'\s*(\{\s*("[^"]*("\s*(:\s*"?)?)?)?)?')
_FIRST_VALUE_IS_AN_OBJECT = re.compile(r'\s*\{\s*"(?P<key>[^"\\]*)"\s*:\s*"?\{')
_FIRST_KEY = re.compile(r'\s*\{\s*"(?P<key>[^"\\]*)"')
_MAX_HELD_BEGINNING = 256
_ANY_SCHEMA = Schema(None)


class ProseWriter:
    """Makes the events of the answer, or those of the reasoning.

    Templates put whitespace around markup (calls and markers), and that whitespace is not part of
    the prose. So whitespace is held until visible text follows it. It is dropped if it stands
    between markup and the start or the end of the prose.
    """

    __slots__ = ("_after_markup", "_event_class", "_events", "_has_written", "_held_space")

    def __init__(self, event_class: type[Text] | type[Reasoning], events: list[Event]) -> None:
        self._event_class = event_class
        self._events = events
        self._held_space: list[str] | None = None
        self._has_written = False
        self._after_markup = False

    @property
    def at_boundary(self) -> bool:
        """Whether only whitespace has come since the start or since the last markup."""
        return self._after_markup or not self._has_written

    def write(self, text: str) -> None:
        visible = text.rstrip()
        if not visible:
            self._held_space = self._held_space or []
            self._held_space.append(text)
            return
        held_space = self._held_space
        self._held_space = None if visible == text else [text[len(visible) :]]
        if held_space:
            visible = "".join(held_space) + visible
        if self._after_markup and not self._has_written:
            visible = _strip_leading_space(visible)
        self._events.append(self._event_class(visible))
        self._has_written = True
        self._after_markup = False

    def note_markup(self) -> None:
        """Note that a call or a marker stood here."""
        self._after_markup = True

    def close(self) -> None:
        """End the prose. The held whitespace goes out, unless markup was the last thing read."""
        if self._held_space and not self._after_markup:
            self._events.append(self._event_class("".join(self._held_space)))
        self._held_space = None


def _strip_leading_space(text: str) -> str:
    """Drop leading whitespace, but keep the indentation of text that begins on a new line."""
    visible = text.lstrip()
    space = text[: len(text) - len(visible)]
    _, newline, indentation = space.rpartition("\n")
    return indentation + visible if newline else visible


class CallWriter:
    """Makes the events of one call, and records how far the reading of its body has come.

    `start` is the point of no return. Before it no event is made, so the text can still turn out
    to be prose. After it the client knows of the call, which can then only end, complete or not.

    The arguments are held until their first value begins, or in JSON until their first key proves
    to be declared. If that value is an object under an undeclared key, it may be a wrapper around
    the real arguments, and they are held to their end.
    """

    __slots__ = (
        "_arguments", "_events", "_index", "_is_sending", "_may_be_wrapped", "arguments_read",
        "arguments_valid", "check_start", "has_name", "is_json", "marked", "schema", "schemas",
        "started", "was_wrapped",
    )  # fmt: skip

    def __init__(self, index: int, events: list[Event], schemas: Schemas, marked: bool) -> None:
        self.schemas = schemas
        self.marked = marked  # Whether a marker shows that this is meant as a call.
        self.schema = _ANY_SCHEMA  # That of the tool, once its name is known.
        self.has_name = False  # Whether a name has passed `check_name`.
        self.started = False
        self.is_json = False  # Whether the model itself writes the arguments in JSON.
        self.arguments_read = False  # Whether JSON arguments have been read to their end.
        self.arguments_valid = True  # False once they are known not to be a JSON object.
        self.was_wrapped = False
        self.check_start: Callable[[], None] | None = None  # It may raise `Malformed`.
        self._index = index
        self._events = events
        self._arguments: list[str] = []  # All that was written, sent or not.
        self._is_sending = False
        self._may_be_wrapped = False

    @property
    def arguments(self) -> str:
        """The JSON text so far."""
        return "".join(self._arguments)

    def check_name(self, name: str) -> None:
        """Raise `Malformed` unless the name makes a call. Without a marker, it must be declared."""
        if not name or not (self.marked or name in self.schemas):
            raise Malformed
        self.has_name = True
        self.schema = Schema(self.schemas.get(name))

    def start(self, name: str) -> None:
        """Send the call's name, and then any arguments that the model wrote before it."""
        self.check_name(name)
        if self.check_start:
            self.check_start()
        self.started = True
        self._events.append(CallStart(self._index, name))
        self._send_unless_doubtful()

    def write(self, text: str) -> None:
        """Add a piece of the arguments' JSON text. This runs for every token."""
        self._arguments.append(text)
        if self._is_sending:
            if text:
                self._events.append(CallArguments(self._index, text))
        elif self.started and not self._may_be_wrapped:
            self._send_unless_doubtful()

    def unwrap(self) -> None:
        """Take the wrapper off arguments that have been read to their end, if they have one."""
        if self._may_be_wrapped and (inner := unwrapped(self.arguments, self.schema)):
            self._arguments = [inner]
            self.was_wrapped = True

    def end(self, complete: bool) -> None:
        """End the call. A complete one that has no arguments gets `{}`."""
        if not self._is_sending:
            self._send(self.arguments or ("{}" if complete else ""))
        self._events.append(CallEnd(self._index, complete))

    def end_as_written(self, text: str) -> None:
        """End a broken call with the model's own text, in place of a translation of half of it.

        What has been sent cannot be taken back, so the text then follows it on a new line.
        """
        self._send(f"\n{text}" if self._is_sending else text)
        self.end(complete=False)

    def _send_unless_doubtful(self) -> None:
        beginning = self.arguments
        first_key = _FIRST_KEY.match(beginning) if self.is_json else None
        if first_key and self.schema.declares(first_key["key"]):
            self._send(beginning)
            return
        if len(beginning) <= _MAX_HELD_BEGINNING and _BEFORE_FIRST_VALUE.fullmatch(beginning):
            return
        wrapper = _FIRST_VALUE_IS_AN_OBJECT.match(beginning[:_MAX_HELD_BEGINNING])
        if wrapper and self.schema.lists_keys and not self.schema.declares(wrapper["key"]):
            self._may_be_wrapped = True
        else:
            self._send(beginning)

    def _send(self, text: str) -> None:
        self._is_sending = True
        if text:
            self._events.append(CallArguments(self._index, text))
