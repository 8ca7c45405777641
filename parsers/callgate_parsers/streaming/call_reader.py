"""Reading runs of calls: their start marker, the separators between the calls, and their end.

Each marker is first tried as the format states it. If that fails, the reader passes over whatever
pieces of the run's markers the model did write, until it comes to a call to a declared tool. So a
marker may be missing, doubled or misspelt, and none of it ends up in the answer.
"""

import itertools
import re
from collections import deque
from functools import lru_cache

from callgate_parsers.bodies.json_call import JsonCall
from callgate_parsers.core.cursor import Cursor, Malformed, Reading
from callgate_parsers.core.events import Event
from callgate_parsers.core.markers import atoms, is_distinctive, whole_or_cut
from callgate_parsers.core.near_markers import (
    MAX_STRAY_PIECES,
    accept_piece,
    is_tag_like,
    near_start,
    pieces,
    sees_tag,
    tag_like_pieces,
)
from callgate_parsers.core.writers import Schemas
from callgate_parsers.streaming.run_starts import RunStart
from callgate_parsers.streaming.single_call import CALL_WENT_OUT, Outcome, SingleCallReader
from callgate_parsers.streaming.syntax import CallSyntax

# What models put between JSON calls, whatever their format says.
_JSON_SEPARATORS = (",", ";", "")
_CLOSING = ("]", "}", ">", "`")
_MAX_REREAD_CHARACTERS = 256  # After a longer attempt, reading it again could be quadratic.
_JSON_CALL = JsonCall()  # Models fall back on this body, whatever their format says.


@lru_cache(maxsize=256)
def _damaged_start(syntaxes: tuple[CallSyntax, ...]) -> str:
    """Return a regular expression for where a run may begin if its start marker has a slip."""
    patterns = [near_start(*tag_like_pieces(*(syntax.start for syntax in syntaxes)))]
    for syntax in syntaxes:
        if tag_like_pieces(syntax.end) and (opening := atoms(syntax.body.opening)):
            brace, key = opening
            bare_object = rf"\{brace}\s{{0,16}}(?:\Z|{whole_or_cut(key)})"
            patterns += [bare_object, rf"\[\s{{0,16}}(?:\Z|{bare_object})"]
    return "|".join(dict.fromkeys(patterns))


class CallReader:
    """Reads the calls of one reply. If no tools are declared, it finds none."""

    def __init__(self, cursor: Cursor, syntaxes: tuple[CallSyntax, ...], schemas: Schemas) -> None:
        self.calls = SingleCallReader(cursor, syntaxes, schemas)
        # Whether the last `read` that found no call did find a call's marker.
        self.found_marker_only = False
        # What the last run lacked of its end marker. The parser drops it if it comes later.
        self.missing_end = ""
        self._end_of_lost_call = ""  # The end marker of a call that turned out to be prose.
        self._fence_count = 0
        self._fences_counted_until = 0
        self._cursor = cursor
        self._schemas = schemas
        self._syntaxes = syntaxes if schemas else ()
        self.damaged_start = _damaged_start(self._syntaxes)

    def sees_bare_body(self) -> Reading[bool]:
        """Return whether a call may begin here although no start marker shows it."""
        cursor = self._cursor
        before = cursor.tell()
        for syntax in self._syntaxes:
            if atoms(syntax.start) and (yield from cursor.sees(syntax.start)):
                return not syntax.is_marked
        found = False
        for syntax in self._syntaxes:
            cursor.seek(before)
            for piece in pieces(syntax.start):
                if is_tag_like(piece):
                    found = found or (yield from sees_tag(cursor, piece))
                else:
                    yield from cursor.accept(piece)
            if syntax.body.opening:
                found = found or (yield from cursor.sees(syntax.body.opening))
            else:
                found = found or (yield from self._sees_declared_name())
        cursor.seek(before)
        return found

    def _sees_declared_name(self) -> Reading[bool]:
        """Return whether a tool's name is next. Wait only while what has come could begin one."""
        yield from self._cursor.skip_space()
        names = list(self._schemas)
        for length in itertools.count(1):
            text = yield from self._cursor.peek(length)
            names = [name for name in names if name.startswith(text)]
            if not names or len(text) < length:
                return False
            if text in self._schemas:
                break
        return True

    def read(self, events: list[Event], at_boundary: bool = False) -> Reading[Outcome]:
        """Read the run of calls that begins at the cursor, if one does, and add its events.

        Each run start is tried in turn, until one gives a call. If none does, the cursor is left
        where the attempt that came furthest failed, so that the same text is not tried again.
        `at_boundary` says that no prose comes directly before.
        """
        cursor, calls = self._cursor, self.calls
        if atoms(self._end_of_lost_call) and (yield from cursor.accept(self._end_of_lost_call)):
            self._end_of_lost_call = ""
            self.found_marker_only = False
            return Outcome.PROSE
        start = cursor.tell()
        furthest = start
        is_unfinished = False
        failed_after_marker: list[CallSyntax] = []
        # What is a slip in one syntax may be just right in another, so slips get a later attempt.
        attempts = deque((run_start, True) for run_start in calls.run_starts)
        while attempts:
            run_start, is_first_attempt = attempts.popleft()
            cursor.seek(start)
            cursor.hit_end = False
            if not (yield from cursor.accept(run_start.marker)):
                if cursor.hit_end and run_start.marked:
                    is_unfinished |= (yield from cursor.accept_atoms(run_start.marker)) > 0
                continue
            outcome = yield from calls.read(
                run_start.syntax, events, run_start.marked, must_start_exactly=is_first_attempt
            )
            if outcome is Outcome.INEXACT:
                attempts.append((run_start, False))
                continue
            if outcome in CALL_WENT_OUT:
                if run_start.is_near_miss:
                    calls.note_slip_before_last_call()
                return (yield from self._read_rest_of_run(run_start, events, outcome))
            if outcome is Outcome.UNFINISHED:
                is_unfinished = True
            if run_start.marked:
                failed_after_marker.append(run_start.syntax)
            furthest = max(furthest, cursor.tell())

        cursor.seek(start)
        may_be_call = (
            at_boundary
            or failed_after_marker
            or re.match(self.damaged_start, (yield from cursor.peek()))
        )
        is_example = may_be_call and not failed_after_marker and self._is_in_code_block()
        if may_be_call and not is_example and not (is_unfinished and cursor.cut):
            for syntax in self._syntaxes:
                cursor.seek(start)
                outcome = yield from self._read_past_slip(syntax, events, at_boundary=at_boundary)
                if outcome in CALL_WENT_OUT:
                    run_start = RunStart(syntax.start, syntax, syntax.is_marked)
                    return (yield from self._read_rest_of_run(run_start, events, outcome))
                furthest = max(furthest, cursor.tell())

        cursor.seek(furthest)
        self.found_marker_only = bool(failed_after_marker)
        if is_unfinished:
            return Outcome.UNFINISHED
        for syntax in failed_after_marker:
            calls.allow_rest_of_run(syntax)
            if syntax.markers.is_run_of_one:
                self._end_of_lost_call = syntax.end
        yield from calls.rewind_to_swallowed_call(start)
        return Outcome.PROSE

    def _is_in_code_block(self) -> bool:
        """Return whether the prose since the last call has a Markdown fence that is still open."""
        here = self._cursor.tell()
        if here > self._fences_counted_until:
            self._fence_count += self._cursor.since(self._fences_counted_until).count("```")
            self._fences_counted_until = here
        return self._fence_count % 2 == 1

    def begin_prose(self) -> None:
        """Note that markup ends here, so that no earlier code block goes on."""
        self._fence_count = 0
        self._fences_counted_until = self._cursor.tell()

    def _read_rest_of_run(
        self, run_start: RunStart, events: list[Event], outcome: Outcome
    ) -> Reading[Outcome]:
        """Read what follows a run's first call, which went out with this `outcome`."""
        self._end_of_lost_call = ""
        while outcome is Outcome.WELL_FORMED:
            outcome = yield from self._read_further_call(run_start, events)
        if outcome is Outcome.BROKEN:
            return outcome
        if outcome is Outcome.UNFINISHED and self._cursor.cut:
            self._cursor.skip_rest()
        yield from self._accept_end(run_start.syntax)
        return Outcome.WELL_FORMED

    def _read_further_call(self, run_start: RunStart, events: list[Event]) -> Reading[Outcome]:
        """Read a separator and the call after it. Unless a call goes out, consume nothing."""
        cursor = self._cursor
        syntax = run_start.syntax
        # Each separator to try, with whether the call after it counts as marked.
        separators: dict[str, bool] = {}
        if syntax.between is not None:
            separators[syntax.between] = run_start.marked or is_distinctive(syntax.between)
        before = cursor.tell()
        is_ended = atoms(syntax.end) and (yield from cursor.sees(syntax.end))
        is_ended = is_ended or (yield from cursor.skip_space()) == ""
        cursor.seek(before)
        if syntax.body.opening.startswith("{") and not is_ended:
            for separator in _JSON_SEPARATORS:
                separators.setdefault(separator, False)

        is_unfinished = False
        for separator, marked in separators.items():
            cursor.hit_end = False
            if (yield from cursor.accept(separator)):
                outcome = yield from self.calls.read(syntax, events, marked)
                if outcome in CALL_WENT_OUT:
                    return outcome
            if cursor.hit_end and separator == syntax.between:
                is_unfinished = True
            cursor.seek(before)
        if not is_ended and not (is_unfinished and cursor.cut):
            outcome = yield from self._read_past_slip(syntax, events, is_in_run=True)
            if outcome in CALL_WENT_OUT:
                return outcome
            cursor.seek(before)
        return Outcome.UNFINISHED if is_unfinished else Outcome.PROSE

    def _read_past_slip(
        self,
        syntax: CallSyntax,
        events: list[Event],
        is_in_run: bool = False,
        at_boundary: bool = False,
    ) -> Reading[Outcome]:
        """Pass over pieces of the run's markers, and read the first call that comes after any."""
        cursor = self._cursor
        is_meant = is_in_run  # Whether the markup so far shows that a call is meant.
        bodies = (syntax.body,) if syntax.body.opening else (syntax.body, _JSON_CALL)
        for count in range(MAX_STRAY_PIECES):
            here = cursor.tell()
            has_whole_start = atoms(syntax.start) and (yield from cursor.accept(syntax.start))
            if has_whole_start and count:
                outcome = yield from self.calls.read(syntax, events, syntax.is_marked)
                if outcome in CALL_WENT_OUT:
                    return self._past_slip(outcome)
            cursor.seek(here)
            for body in bodies:
                if is_meant:
                    outcome = yield from self.calls.read(syntax, events, marked=False, body=body)
                elif body is syntax.body:
                    outcome = yield from self._read_unannounced_call(syntax, events, at_boundary)
                if outcome in CALL_WENT_OUT:
                    return self._past_slip(outcome)
                if cursor.tell() - here > _MAX_REREAD_CHARACTERS:
                    return Outcome.PROSE
                cursor.seek(here)
            piece = yield from accept_piece(cursor, *syntax.markers.all, "}" if is_in_run else "")
            if not piece:
                break
            is_meant = is_meant or bool(has_whole_start) or is_tag_like(piece)
        return Outcome.PROSE

    def _read_unannounced_call(
        self, syntax: CallSyntax, events: list[Event], at_boundary: bool
    ) -> Reading[Outcome]:
        """Read a call that has no start marker. It is held until its end shows that it is one."""
        cursor = self._cursor
        held_events: list[Event] = []
        call = self.calls.new_call(held_events, marked=False)
        start = cursor.tell()
        try:
            yield from syntax.body.read(cursor, call, syntax.markers)
        except Malformed:
            return Outcome.PROSE
        end = cursor.tell()
        if not (yield from self._shows_end_of_call(syntax, at_boundary)):
            return Outcome.PROSE
        cursor.seek(end)
        self.calls.end_call(call, start)
        events += held_events
        return Outcome.WELL_FORMED

    def _shows_end_of_call(self, syntax: CallSyntax, at_boundary: bool) -> Reading[bool]:
        """Return whether what follows a body proves it a call. The caller must seek."""
        cursor = self._cursor
        for _ in range(MAX_STRAY_PIECES):
            if (yield from sees_tag(cursor, *syntax.markers.all)):
                return True
            if not (yield from accept_piece(cursor, syntax.end)):
                break
        if not at_boundary:
            return False
        # A format with no end marker has nothing to show, so the calls must be all there is.
        if not tag_like_pieces(syntax.end) and (yield from cursor.sees_end()):
            return True
        if not (syntax.between and syntax.body.opening):
            return False
        return (yield from cursor.sees(f"{syntax.between} {syntax.body.opening}"))

    def _past_slip(self, outcome: Outcome) -> Outcome:
        self.calls.note_slip_before_last_call()
        return outcome

    def _accept_end(self, syntax: CallSyntax) -> Reading[None]:
        """Consume what the model wrote of the run's end marker, and note what is missing."""
        cursor = self._cursor
        cursor.hit_end = False
        wanted = list(pieces(syntax.end))
        if (yield from cursor.accept(syntax.end)):
            wanted = []
        elif not cursor.cut:
            self.calls.note_slip_after_last_call()
        end_of_markup = cursor.tell()
        for _ in range(MAX_STRAY_PIECES):
            if atoms(syntax.start) and (yield from cursor.accept(syntax.start)):
                if syntax.is_marked and (yield from cursor.sees_end()):  # No call follows it.
                    end_of_markup = cursor.tell()
                break
            is_adjacent = cursor.tell() == end_of_markup and (yield from cursor.peek()).strip()
            piece = yield from accept_piece(cursor, syntax.end, "]}")
            if not piece:
                break
            # Other punctuation could be the beginning of prose, unless a tag comes after it.
            is_stray = piece in _CLOSING and (is_adjacent or (yield from cursor.sees_end()))
            if piece in wanted or is_tag_like(piece) or is_stray:
                end_of_markup = cursor.tell()
                self.calls.note_slip_after_last_call()
            if piece in wanted:
                del wanted[: wanted.index(piece) + 1]
        cursor.seek(end_of_markup)
        self.missing_end = " ".join(filter(is_tag_like, wanted))
        if wanted and (yield from self._sees_output_end_within("".join(wanted))):
            cursor.skip_rest()

    def _sees_output_end_within(self, marker: str) -> Reading[bool]:
        cursor = self._cursor
        before = cursor.tell()
        for character in marker:
            following = yield from cursor.skip_space()
            if following != character:
                break
            cursor.take()
        cursor.seek(before)
        return following == ""
