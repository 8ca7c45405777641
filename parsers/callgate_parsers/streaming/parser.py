"""The parser of a whole reply. There is only one, and it follows any format's description."""

import re
from functools import lru_cache
from typing import Protocol

from callgate_parsers.core.cursor import Cursor, Reading
from callgate_parsers.core.events import Event, Reasoning, Text, coalesce
from callgate_parsers.core.markers import MATCHES_NOTHING, TAG, atoms, is_distinctive, start_pattern
from callgate_parsers.core.writers import ProseWriter, Schemas
from callgate_parsers.streaming.call_reader import CallReader
from callgate_parsers.streaming.headers import HeadedReply, header_syntax
from callgate_parsers.streaming.marks import Mark
from callgate_parsers.streaming.single_call import CALL_WENT_OUT, Outcome
from callgate_parsers.streaming.syntax import CallSyntax, Envelope, ReasoningSyntax


class Parser(Protocol):
    """Turns one reply into events. No output, however wrong, makes either method raise."""

    def feed(self, text: str) -> list[Event]:
        """Take the next piece of output, with special tokens spelled out. Return any new events."""

    def finish(self, cut: bool = False) -> list[Event]:
        """End the output and return the last events. `cut` says that a limit ended it."""


class StreamParser:
    """The `Parser` for a format that has a description.

    The whole reply is read by one generator, `_read_reply`, in the way that `core/cursor.py`
    explains. `feed` gives the cursor a chunk, lets the generator run until it needs more text, and
    returns the events that the writers made meanwhile.

    The generator copies text into the answer until it comes to a place where a marker or a call
    may begin. There it tries to read one. If that fails, what it looked at is part of the answer
    too, and the copying goes on.
    """

    __slots__ = (
        "_answer_writer", "_call_reader", "_channel_markers", "_cursor", "_envelope", "_events",
        "_hidden_markers", "_lead_length", "_lost_offsets", "_reader", "_reasoning",
        "_reasoning_writer", "_tries_calls_in_reasoning", "is_reasoning", "lost_calls",
    )  # fmt: skip

    def __init__(
        self,
        calls: tuple[CallSyntax, ...],
        reasoning: ReasoningSyntax | None,
        envelope: Envelope,
        schemas: Schemas,
        prompt: str,
    ) -> None:
        # An item for each marked call that gave no event: True if that was because of a limit.
        self.lost_calls: list[bool] = []
        self.is_reasoning = False  # It is never set for a format whose parts have headers.
        self._lost_offsets: list[int] = []
        self._lead_length = 0  # Of what has been put in front of the output.
        self._events: list[Event] = []
        self._cursor = Cursor()
        self._call_reader = CallReader(self._cursor, calls, schemas)
        self._reasoning = reasoning
        self._envelope = envelope
        self._hidden_markers = _hidden_markers(envelope)
        self._channel_markers = _channel_markers(envelope, reasoning)
        self._answer_writer = ProseWriter(Text, self._events)
        self._reasoning_writer = ProseWriter(Reasoning, self._events)
        self._tries_calls_in_reasoning = True
        starts_in_reasoning = reasoning is not None and reasoning.is_open_after(prompt)
        if header := header_syntax(calls, reasoning, envelope):
            reply = HeadedReply(header, self._cursor, self._call_reader.calls, self._events)
            self._reader = reply.read(starts_in_reasoning)
        else:
            self._reader = self._read_reply(starts_in_reasoning)
        next(self._reader, None)

    @property
    def repaired_calls(self) -> set[int]:
        """The indexes of the calls that had a slip in their markup."""
        return set(self._call_reader.calls.repaired)

    @property
    def marks(self) -> list[Mark]:
        """The places at which calls were repaired, broke or were lost, in order."""
        calls = self._call_reader.calls
        marks = [Mark(offset, "lost") for offset in self._lost_offsets]
        for index in range(calls.call_count):
            if index in calls.broken:
                marks.append(Mark(calls.broken[index], "broken"))
            elif index in calls.repaired:
                marks.append(Mark(calls.repaired[index], "repaired"))
        marks.sort(key=lambda mark: mark.offset)
        return [Mark(max(0, mark.offset - self._lead_length), mark.kind) for mark in marks]

    def feed(self, text: str) -> list[Event]:
        if self._cursor.push(text):
            next(self._reader, None)
        events = self._events
        if len(events) > 1:
            return self._take_events()
        return [events.pop()] if events else []  # For speed, since most chunks end here.

    def finish(self, cut: bool = False) -> list[Event]:
        self._cursor.closed = True
        self._cursor.cut = cut
        next(self._reader, None)  # Nothing waits on a closed cursor, so this runs to the end.
        return self._take_events()

    def _take_events(self) -> list[Event]:
        events = coalesce(self._events)
        self._events.clear()  # The writers hold this very list.
        return events

    def _read_reply(self, starts_in_reasoning: bool) -> Reading[None]:
        cursor = self._cursor
        answer = self._answer_writer
        lead = self._envelope.lead
        if self._reasoning and starts_in_reasoning:
            yield from self._read_reasoning(self._reasoning)
        elif lead:
            # The first part's lead was in the prompt. Put it in front of the output, so that the
            # part's marker matches, and skip it if no marker does.
            cursor.push(lead)
            self._lead_length = len(lead)
            if not ((yield from self._accept_part_start()) or (yield from self._accept_markup())):
                cursor.seek(len(lead))
        while True:
            if answer.at_boundary and (yield from self._accept_part_start()):
                continue
            if answer.at_boundary and (yield from self._accept_bare_calls()):
                continue
            stop = _stop_pattern(self._markers_in_answer(), self._call_reader.damaged_start)
            if not (yield from cursor.copy_until(stop, answer.write)):
                answer.close()
                return
            start = cursor.tell()
            if lead and (yield from self._accept_part_start()):
                continue
            if not (yield from self._accept_markup()):
                # Always move on by at least a character.
                answer.write(cursor.since(start) or cursor.take())

    def _accept_bare_calls(self) -> Reading[bool]:
        """Consume a run of calls whose start marker is missing, so that no trigger shows it."""
        cursor = self._cursor
        before = cursor.tell()
        if (yield from self._call_reader.sees_bare_body()):
            outcome = yield from self._call_reader.read(self._events, at_boundary=True)
            if outcome in CALL_WENT_OUT:
                self._note_markup()
                return True
        cursor.seek(before)
        return False

    def _note_markup(self) -> None:
        self._answer_writer.note_markup()
        self._call_reader.begin_prose()

    def _markers_in_answer(self) -> tuple[str, ...]:
        """Return the texts at which copying the answer must stop. Reading calls can change them."""
        missing_end = self._call_reader.missing_end
        late_end = (missing_end,) if is_distinctive(missing_end) else ()
        return (
            *self._call_reader.calls.triggers,
            *late_end,
            *self._hidden_markers,
            *self._channel_markers,
            self._envelope.answer_end,
        )

    def _accept_part_start(self) -> Reading[bool]:
        """Consume a block of reasoning, or the marker that starts the answer, if either is next.

        Without channels, these count only at the start of the reply or right after other markup.
        So an answer can mention `<think>` without starting to reason.
        """
        cursor = self._cursor
        reasoning = self._reasoning
        if reasoning and (yield from cursor.accept(reasoning.start)):
            yield from self._read_reasoning(reasoning)
            return True
        # Some models close reasoning that they never opened, to say that there is none.
        closes_reasoning = reasoning and (yield from cursor.accept(reasoning.end))
        if closes_reasoning or (yield from self._accept_answer_start()):
            self._note_markup()
            return True
        return False

    def _accept_answer_start(self) -> Reading[bool]:
        """Consume the marker that starts the answer, if it is next.

        `accept` ignores a marker's whitespace, so "Answer " would match the start of "Answers". A
        marker that ends in a word and whitespace therefore needs whitespace after it.
        """
        cursor = self._cursor
        marker = self._envelope.answer_start
        before = cursor.tell()
        if not (atoms(marker) and (yield from cursor.accept(marker))):
            return False
        needs_space = marker[-1].isspace() and marker.rstrip()[-1].isalnum()
        if needs_space and (yield from cursor.peek()).strip():
            cursor.seek(before)
            return False
        return True

    def _accept_markup(self) -> Reading[bool]:
        """Consume a run of calls or a marker, if either is next.

        If neither is, the cursor may still have moved, and the text that it passed is prose.
        """
        cursor = self._cursor
        start = cursor.tell()
        outcome = yield from self._call_reader.read(self._events)
        if outcome not in CALL_WENT_OUT:
            cut_by_limit = cursor.cut and outcome is Outcome.UNFINISHED
            if self._call_reader.found_marker_only:
                self.lost_calls.append(cut_by_limit)
                self._lost_offsets.append(cursor.tell())
            if cut_by_limit:
                cursor.skip_rest()  # The markup of such a call is not part of the answer.
            else:
                end_of_prose = cursor.tell()
                cursor.seek(start)
                if not (yield from self._accept_dropped_marker()):
                    cursor.seek(end_of_prose)
                    return False
        self._note_markup()
        return True

    def _accept_dropped_marker(self) -> Reading[bool]:
        """Consume a marker that is left out of the answer. If this fails, the caller must seek."""
        cursor = self._cursor
        missing_end = self._call_reader.missing_end
        if is_distinctive(missing_end) and (yield from cursor.accept(missing_end)):
            self._call_reader.missing_end = ""
            return True
        if (yield from cursor.accept_any(self._hidden_markers)):
            return True
        # An `answer_end` without a tag could be prose, so it counts only at the end of the output.
        answer_end = self._envelope.answer_end
        if atoms(answer_end) and (yield from cursor.accept(answer_end)):
            return (yield from cursor.skip_space()) == ""
        return False

    def _read_reasoning(self, reasoning: ReasoningSyntax) -> Reading[None]:
        self.is_reasoning = True
        yield from self._read_through_end_marker(reasoning)
        self.is_reasoning = False

    def _read_through_end_marker(self, reasoning: ReasoningSyntax) -> Reading[None]:
        """Read reasoning, from after its start marker through its end marker.

        A call inside reasoning is usually a draft, and stays part of the reasoning. But a model
        may forget the end marker and go straight to its calls. So such calls are read with their
        events held back, and are sent only if the output ends with them.
        """
        cursor = self._cursor
        writer = self._reasoning_writer
        self._note_markup()
        writer.note_markup()
        while True:
            stop = start_pattern((reasoning.end, *self._call_reader.calls.triggers))
            if not (yield from cursor.copy_until(stop, writer.write)):
                writer.close()
                return
            start = cursor.tell()
            if (yield from cursor.accept(reasoning.end)):
                self._note_markup()
                return
            if self._tries_calls_in_reasoning and (yield from self._accept_final_calls()):
                return
            draft, end_marker, _ = cursor.since(start).partition(atoms(reasoning.end)[0])
            if end_marker:
                # The draft ran past the end of the reasoning, as an unclosed string does. Go back
                # there, and try no further calls: going back again and again would be quadratic.
                cursor.seek(start + len(draft))
                self._tries_calls_in_reasoning = False
            writer.write(draft or cursor.take())

    def _accept_final_calls(self) -> Reading[bool]:
        """Read calls inside reasoning, and send them if they are well formed and end the turn.

        Otherwise no event goes out, and the text up to the cursor is a draft.
        """
        cursor = self._cursor
        call_reader = self._call_reader
        held_events: list[Event] = []
        earlier_call_count = call_reader.calls.call_count
        while (yield from call_reader.read(held_events)) is Outcome.WELL_FORMED:
            at_end = (yield from cursor.skip_space()) == ""
            if at_end and not cursor.cut:
                self._events += held_events
                return True
        call_reader.calls.call_count = earlier_call_count
        call_reader.missing_end = ""
        return False


@lru_cache(maxsize=1024)
def _stop_pattern(markers: tuple[str, ...], damaged_start: str) -> re.Pattern[str]:
    patterns = [start_pattern(markers).pattern, damaged_start]
    return re.compile(
        "|".join(each for each in patterns if each != MATCHES_NOTHING) or MATCHES_NOTHING
    )


def _hidden_markers(envelope: Envelope) -> tuple[str, ...]:
    """Return the markers to drop anywhere in the answer.

    A framing marker without a tag is not among them, since it could be prose.
    """
    framing = (envelope.answer_start, envelope.answer_end, envelope.call_stop, envelope.lead)
    return (*envelope.hidden, *filter(TAG.search, framing))


def _channel_markers(envelope: Envelope, reasoning: ReasoningSyntax | None) -> tuple[str, ...]:
    """Return the markers that can start a new part in mid-answer. Only channels have any."""
    if not envelope.lead:
        return ()
    if not reasoning:
        return (envelope.answer_start,)
    return (envelope.answer_start, reasoning.start, reasoning.end)
