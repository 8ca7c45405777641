"""The one parser, which interprets any format's description."""

from typing import Protocol

from callgate_parsers.calls import CallReader, Outcome
from callgate_parsers.cursor import Cursor, Reading
from callgate_parsers.events import Event, Reasoning, Text, coalesce
from callgate_parsers.markers import TAG, atoms, finder, is_distinctive
from callgate_parsers.syntax import CallSyntax, Envelope, ReasoningSyntax
from callgate_parsers.writers import ProseWriter, Schemas


class Parser(Protocol):
    """Turns one reply into events. No output makes either method raise."""

    def feed(self, text: str) -> list[Event]:
        """Take the next piece of output, with special tokens spelled out."""

    def finish(self, cut: bool = False) -> list[Event]:
        """Take the end of the output. `cut` says that a limit ended it, not the model."""


class StreamParser:
    def __init__(
        self,
        calls: tuple[CallSyntax, ...],
        reasoning: ReasoningSyntax | None,
        envelope: Envelope,
        schemas: Schemas,
        prompt: str,
    ) -> None:
        self.lost_calls: list[bool] = []  # For each marked call that gave no event, whether a limit cut it.
        self._events: list[Event] = []
        self._cursor = Cursor()
        self._calls = CallReader(self._cursor, calls, schemas)
        self._reasoning = reasoning
        self._envelope = envelope
        framing = (envelope.answer_start, envelope.answer_end, envelope.call_stop, envelope.lead)
        self._hidden = (*envelope.hidden, *(marker for marker in framing if TAG.search(marker)))
        # With channels, a part can begin anywhere.
        self._openings = (
            (envelope.answer_start, *((reasoning.start, reasoning.end) if reasoning else ())) if envelope.lead else ()
        )
        self._content = ProseWriter(Text, self._events)
        self._thought = ProseWriter(Reasoning, self._events)
        self._drafting = True
        self._reader = self._read(bool(reasoning and reasoning.is_open_after(prompt)))
        next(self._reader, None)

    def feed(self, text: str) -> list[Event]:
        if self._cursor.push(text):
            next(self._reader, None)
        return self._release()

    def finish(self, cut: bool = False) -> list[Event]:
        self._cursor.closed, self._cursor.cut = True, cut
        next(self._reader, None)
        return self._release()

    def _release(self) -> list[Event]:
        events = coalesce(self._events) if len(self._events) > 1 else self._events.copy()
        self._events.clear()
        return events

    def _read(self, thinking: bool) -> Reading[None]:
        cursor, content, lead = self._cursor, self._content, self._envelope.lead
        if self._reasoning and thinking:
            yield from self._think(self._reasoning)
        elif lead:
            cursor.push(lead)
            if not ((yield from self._opening()) or (yield from self._markup())):
                cursor.seek(len(lead))
        while True:
            if content.at_boundary and (yield from self._opening()):
                continue
            owed = (self._calls.owed,) if is_distinctive(self._calls.owed) else ()
            stop = finder((*self._calls.signs, *owed, *self._hidden, *self._openings, self._envelope.answer_end))
            if not (yield from cursor.copy_until(stop, content.write)):
                return content.close()
            start = cursor.tell()
            if not ((lead and (yield from self._opening())) or (yield from self._markup())):
                content.write(cursor.since(start) or cursor.take())

    def _opening(self) -> Reading[bool]:
        """Consume a marker that counts only where a part of the reply begins."""
        cursor, reasoning, answer = self._cursor, self._reasoning, self._envelope.answer_start
        if reasoning and (yield from cursor.accept(reasoning.start)):
            yield from self._think(reasoning)
            return True
        # Some models close reasoning that they never opened, to say that there is none.
        if not (reasoning and (yield from cursor.accept(reasoning.end))) and not (yield from self._accept_word(answer)):
            return False
        self._content.markup()
        return True

    def _accept_word(self, marker: str) -> Reading[bool]:
        """Like `accept`, but a marker that ends in a word and a space does not match the start of a longer word."""
        cursor = self._cursor
        before = cursor.tell()
        if not (atoms(marker) and (yield from cursor.accept(marker))):
            return False
        if marker[-1].isspace() and marker.rstrip()[-1].isalnum() and (yield from cursor.peek()).strip():
            cursor.seek(before)
        return cursor.tell() > before

    def _markup(self) -> Reading[bool]:
        """Consume calls or a marker. If there are none, the text up to the cursor is content."""
        cursor, calls = self._cursor, self._calls
        start = cursor.tell()
        outcome = yield from calls.read(self._events)
        if outcome in (Outcome.PROSE, Outcome.CUT) and calls.was_marked:
            self.lost_calls.append(outcome is Outcome.CUT and cursor.cut)
        if outcome is Outcome.CUT and cursor.cut:
            cursor.skip_rest()  # The markup of a call that a limit cut is not content.
        elif outcome in (Outcome.PROSE, Outcome.CUT):
            end_of_prose = cursor.tell()
            cursor.seek(start)
            if is_distinctive(calls.owed) and (yield from cursor.accept(calls.owed)):
                calls.owed = ""
            elif not ((yield from cursor.accept_any(self._hidden)) or (yield from self._accept_answer_end())):
                cursor.seek(end_of_prose)
                return False
        self._content.markup()
        return True

    def _accept_answer_end(self) -> Reading[bool]:
        """One that is plain text counts only at the end of the output."""
        cursor, marker = self._cursor, self._envelope.answer_end
        return bool(atoms(marker)) and (yield from cursor.accept(marker)) and not (yield from cursor.skip_space())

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
            if not (yield from cursor.skip_space()) and not cursor.cut:
                self._events += held
                return True
        calls.count, calls.owed = count, ""
        return False
