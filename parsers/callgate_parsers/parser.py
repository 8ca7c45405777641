"""The one parser, which interprets any format's description."""

from typing import Protocol

from callgate_parsers.calls import CallReader, Outcome
from callgate_parsers.cursor import Cursor, Reading
from callgate_parsers.events import Event, Reasoning, Text, coalesce
from callgate_parsers.markers import atoms, finder, is_distinctive
from callgate_parsers.syntax import CallSyntax, ReasoningSyntax
from callgate_parsers.writers import ProseWriter, Schemas


class Parser(Protocol):
    """Turns one reply into events. No output makes either method raise."""

    def feed(self, text: str) -> list[Event]:
        """Take the next piece of output, with special tokens spelled out."""

    def finish(self, cut: bool = False) -> list[Event]:
        """Take the end of the output. `cut` says that a limit ended it, not the model."""


class StreamParser:
    def __init__(
        self, calls: tuple[CallSyntax, ...], reasoning: ReasoningSyntax | None, schemas: Schemas, prompt: str
    ) -> None:
        self._events: list[Event] = []
        self._cursor = Cursor()
        self._calls = CallReader(self._cursor, calls, schemas)
        self._reasoning = reasoning
        self._content = ProseWriter(Text, self._events)
        self._thought = ProseWriter(Reasoning, self._events)
        self._cut = False
        self._drafting = True
        self._reader = self._read(bool(reasoning and prompt.rstrip().endswith(reasoning.start.strip())))

    def feed(self, text: str) -> list[Event]:
        self._cursor.push(text)
        return self._advance()

    def finish(self, cut: bool = False) -> list[Event]:
        self._cursor.closed, self._cut = True, cut
        return self._advance()

    def _advance(self) -> list[Event]:
        next(self._reader, None)
        events = coalesce(self._events) if len(self._events) > 1 else self._events.copy()
        self._events.clear()
        return events

    def _read(self, thinking: bool) -> Reading[None]:
        cursor, content, reasoning = self._cursor, self._content, self._reasoning
        if reasoning and thinking:
            yield from self._think(reasoning)
        while True:
            if reasoning and content.at_boundary and (yield from cursor.accept(reasoning.start)):
                yield from self._think(reasoning)
                continue
            owed = (self._calls.owed,) if is_distinctive(self._calls.owed) else ()
            if not (yield from cursor.copy_until(finder(self._calls.signs + owed), content.write)):
                return content.close()
            start = cursor.tell()
            outcome = yield from self._calls.read(self._events)
            if outcome in (Outcome.WHOLE, Outcome.BROKEN):
                content.markup()
            elif outcome is Outcome.CUT and self._cut:
                return None  # The markup of a call that a limit cut is not content.
            elif cursor.tell() > start:
                content.write(cursor.since(start))
            elif (yield from cursor.accept_any(owed)):
                self._calls.owed = ""
                content.markup()
            else:
                content.write(cursor.take())

    def _think(self, reasoning: ReasoningSyntax) -> Reading[None]:
        """Read reasoning up to its end marker."""
        cursor, thought = self._cursor, self._thought
        self._content.markup()
        thought.markup()
        while (yield from cursor.copy_until(finder((reasoning.end, *self._calls.signs)), thought.write)):
            start = cursor.tell()
            if (yield from cursor.accept(reasoning.end)) or (self._drafting and (yield from self._final_calls())):
                return
            draft, end, _ = cursor.since(start).partition(atoms(reasoning.end)[0])
            if end:
                # The draft ran over the end of the reasoning. Going back only once keeps the time linear.
                self._drafting = False
                cursor.seek(start + len(draft))
            thought.write(draft or cursor.take())
        thought.close()

    def _final_calls(self) -> Reading[bool]:
        """Calls inside reasoning are drafts, unless they are well formed and the model ends its turn with them."""
        cursor, calls = self._cursor, self._calls
        held: list[Event] = []
        count = calls.count
        while (yield from calls.read(held)) is Outcome.WHOLE:
            if not (yield from cursor.skip_space()) and not self._cut:
                self._events += held
                return True
        calls.count, calls.owed = count, ""
        return False
