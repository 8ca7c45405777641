"""Reading one call's body, and recovering from one that is broken.

Models write broken calls, and limits cut good ones. Neither may cost the client the text around the
call or the calls after it. When a body raises `Malformed`, what happens depends on whether the call
has started, which is when its name goes out to the client.

If it has not started, nothing has gone out, so the text was simply not a call.

If it has started, it cannot be taken back. The reader skips to the run's end marker or to the next
call, whichever comes first. The client gets what the model wrote, and the call ends as not
complete:

    <tool_call>{"name": "f", "arguments": {"a": oops, "b": 2}}</tool_call><tool_call>…
                                                ^ fails here              ^ reading resumes here

In both cases the place of the failure can lie beyond the start of the next call. A string that is
never closed runs on through `</tool_call><tool_call>{`, and takes the first quote of `"name"` as
its own end. So the reader first looks a short way back for a call that was swallowed like this.
"""

from dataclasses import replace
from enum import Enum, auto
from functools import partial

from callgate_parsers.bodies import Body
from callgate_parsers.bodies.json_arguments import read_arguments, refuse_further_argument
from callgate_parsers.bodies.tool_name import meant_name
from callgate_parsers.core.cursor import Cursor, Malformed, Reading, discard
from callgate_parsers.core.events import Event
from callgate_parsers.core.fit import decoded, fits
from callgate_parsers.core.markers import is_distinctive, start_pattern
from callgate_parsers.core.writers import CallWriter, Schemas
from callgate_parsers.streaming.run_starts import RunStart, run_starts
from callgate_parsers.streaming.syntax import CallSyntax

# How many characters before a failure are searched for the start of a swallowed call.
_SWALLOWED_CALL_LOOKBACK = 64


class Outcome(Enum):
    """The result of trying to read a call, or a run of them."""

    PROSE = auto()  # No call went out. The text up to the cursor is prose.
    UNFINISHED = auto()  # The output ended in what was meant as a call, before any of it went out.
    INEXACT = auto()  # A call could begin, but only past a slip, and that was not allowed.
    BROKEN = auto()  # Calls went out, and the last one was malformed or cut.
    WELL_FORMED = auto()  # Calls went out, and each was read to its end.


CALL_WENT_OUT = (Outcome.WELL_FORMED, Outcome.BROKEN)


class _Inexact(Malformed):
    """A call has a slip before its start."""


class SingleCallReader:
    """Reads the bodies of one reply, and keeps count of its calls."""

    def __init__(self, cursor: Cursor, syntaxes: tuple[CallSyntax, ...], schemas: Schemas) -> None:
        self.call_count = 0
        self.has_tools = bool(schemas)
        # The offsets at which calls were read past a slip, or broke, by the calls' indexes.
        self.repaired: dict[int, int] = {}
        self.broken: dict[int, int] = {}
        self.run_starts: list[RunStart] = []
        self.triggers: tuple[str, ...] = ()  # The texts at which one of those may begin.
        self._cursor = cursor
        self._schemas = schemas
        self._start_of_last_call = 0
        if schemas:
            for run_start in run_starts(syntaxes):
                self._add_run_start(run_start)

    def read(
        self,
        syntax: CallSyntax,
        events: list[Event],
        marked: bool,
        body: Body | None = None,
        must_start_exactly: bool = False,
    ) -> Reading[Outcome]:
        """Read one body, by default the syntax's own, and end its call if that has started."""
        cursor = self._cursor
        body = body or syntax.body
        call = self.new_call(events, marked)
        start = cursor.tell()
        if must_start_exactly:
            call.check_start = partial(self._refuse_slips, start)
        cursor.hit_end = False
        try:
            yield from body.read(cursor, call, syntax.markers)
        except _Inexact:
            return Outcome.INEXACT
        except Malformed:
            if not call.started:
                was_meant = marked or call.has_name
                return Outcome.UNFINISHED if was_meant and cursor.hit_end else Outcome.PROSE
            self.allow_rest_of_run(syntax)
            yield from self._end_broken_call(call, syntax, start, body.is_translated)
            return Outcome.BROKEN
        self.end_call(call, start)
        return Outcome.WELL_FORMED

    def read_arguments_of(
        self, name: str, syntax: CallSyntax, events: list[Event], name_markers: tuple[str, ...]
    ) -> Reading[bool]:
        """Read the JSON arguments of a call whose name is known. Return whether they were whole."""
        cursor = self._cursor
        start = cursor.tell()
        call = self.new_call(events, marked=True)
        call.start(meant_name(cursor, name, self._schemas, *name_markers) or "?")
        cursor.hit_end = False
        try:
            if not (yield from syntax.markers.sees_end(cursor)):
                yield from read_arguments(cursor, call, partial(syntax.markers.sees_end, cursor))
                yield from refuse_further_argument(cursor, call)
        except Malformed:
            ending = replace(syntax, end=syntax.between or "")
            yield from self._end_broken_call(call, ending, start, is_translated=False)
            return False
        self.end_call(call, start)
        yield from cursor.accept_literal("}")  # It may be doubled.
        return True

    def new_call(self, events: list[Event], marked: bool) -> CallWriter:
        self.repaired.pop(self.call_count, None)  # An earlier attempt may have had this index.
        self.broken.pop(self.call_count, None)
        return CallWriter(self.call_count, events, schemas=self._schemas, marked=marked)

    def end_call(self, call: CallWriter, start: int) -> None:
        """End a call that was read to its end. After a guess, it must fit its tool's schema."""
        call.unwrap()
        cursor = self._cursor
        has_slip = cursor.has_slip_since(start)
        has_guess = has_slip and cursor.has_guess_since(start)
        if has_guess and not fits(decoded(call.arguments or "{}"), call.schema):
            call.end_as_written(cursor.since(start).strip())
            self.broken[self.call_count] = cursor.first_slip_since(start)
        else:
            call.end(complete=call.arguments_valid)
            if has_slip or call.was_wrapped:
                self.repaired[self.call_count] = cursor.first_slip_since(start)
            if not call.arguments_valid:
                self.broken[self.call_count] = start
        self._count_call(start)

    def note_slip_before_last_call(self) -> None:
        self.repaired[self.call_count - 1] = self._start_of_last_call

    def note_slip_after_last_call(self) -> None:
        self.repaired.setdefault(self.call_count - 1, self._cursor.tell())

    def allow_rest_of_run(self, syntax: CallSyntax) -> None:
        """From now on, let `between` start a run too.

        A broken call ends the reading of its run. But the model goes on with that run, so its next
        call has only `between` before it, not the start marker.
        """
        if syntax.between is None:
            return
        run_start = RunStart(syntax.between, syntax, marked=is_distinctive(syntax.between))
        if run_start not in self.run_starts:
            self._add_run_start(run_start)

    def rewind_to_swallowed_call(self, failed_call_start: int) -> Reading[None]:
        """Go back to a marked call that begins shortly before the cursor, if there is one."""
        cursor = self._cursor
        failure = cursor.tell()
        triggers: tuple[str, ...] = ()
        for run_start in self.run_starts:
            if run_start.marked:
                triggers += run_start.triggers()
        # Stay after the start of the call that failed, or it would be read again for ever.
        search_start = max(failed_call_start + 1, failure - _SWALLOWED_CALL_LOOKBACK)
        recent_text = cursor.since(min(search_start, failure))
        for found in start_pattern(triggers).finditer(recent_text):
            cursor.seek(search_start + found.start())
            if (yield from cursor.sees_any(triggers)):
                return
        cursor.seek(failure)

    def _count_call(self, start: int) -> None:
        self.call_count += 1
        self._start_of_last_call = start

    def _refuse_slips(self, start: int) -> None:
        if self._cursor.has_slip_since(start):
            raise _Inexact

    def _add_run_start(self, run_start: RunStart) -> None:
        self.run_starts.append(run_start)
        self.triggers += run_start.triggers(tool_names=tuple(self._schemas))

    def _end_broken_call(
        self, call: CallWriter, syntax: CallSyntax, start: int, is_translated: bool
    ) -> Reading[None]:
        """Skip to the next call or past the end marker, and give the client what was written."""
        cursor = self._cursor
        self.broken[self.call_count] = cursor.tell()
        was_changed = is_translated or cursor.has_slip_since(start)
        was_cut = cursor.hit_limit
        if was_cut and is_translated:
            cursor.skip_rest()
        elif not cursor.hit_end:
            yield from self.rewind_to_swallowed_call(start)
        failure = cursor.tell()
        end_markers = (syntax.end,) if is_distinctive(syntax.end) else ()
        stop = start_pattern(end_markers + self.triggers)
        while (yield from cursor.copy_until(stop, discard)):
            if (yield from self._sees_call()) or (yield from cursor.sees_any(end_markers)):
                break
            cursor.take()
        if was_changed and not was_cut:
            call.end_as_written(cursor.since(start).strip())
        else:
            call.write(cursor.since(failure).rstrip())
            call.end(complete=False)
        self._count_call(start)
        if not (yield from self._sees_call()):
            yield from cursor.accept_any(end_markers)

    def _sees_call(self) -> Reading[bool]:
        """Return whether a call begins at the cursor."""
        cursor = self._cursor
        for run_start in self.run_starts:
            if not (yield from cursor.sees(run_start.marker)):
                continue
            if run_start.marked or run_start.syntax.body.opening:
                triggers = run_start.triggers()
            else:
                # A marker such as "[" proves nothing, unless a declared name follows it.
                triggers = tuple(f"{run_start.marker} {name}" for name in self._schemas)
            if (yield from cursor.sees_any(triggers)):
                return True
        return False
