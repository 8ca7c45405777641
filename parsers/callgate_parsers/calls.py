"""Reading runs of calls, and getting past a broken one without losing text or the calls after it."""

from dataclasses import dataclass
from enum import Enum, auto

from callgate_parsers.cursor import Cursor, Malformed, Reading
from callgate_parsers.events import Event
from callgate_parsers.markers import atoms, finder, is_distinctive
from callgate_parsers.syntax import CallSyntax
from callgate_parsers.writers import CallWriter, Schemas

# A string that is never closed swallows the next call's start marker, and fails within this many characters of it.
_SWALLOWED = 64


@dataclass(frozen=True)
class Entry:
    """A way into a run of calls: the marker that leads to the first body."""

    marker: str
    syntax: CallSyntax

    @property
    def sign(self) -> str:
        """What shows that a call begins here."""
        return f"{self.marker} {self.syntax.body.opening}"


class Outcome(Enum):
    PROSE = auto()  # No call went out. The text up to the cursor is prose.
    CUT = auto()  # The output ended after a marker but before the call's name.
    BROKEN = auto()  # Calls went out, and the last is not complete.
    WHOLE = auto()


class CallReader:
    def __init__(self, cursor: Cursor, syntaxes: tuple[CallSyntax, ...], schemas: Schemas) -> None:
        self.count = 0
        self.entries = [Entry(syntax.start, syntax) for syntax in syntaxes] if schemas else []
        self.owed = ""  # The end marker of the last run, if text came in its place.
        self._cursor = cursor
        self._schemas = schemas

    @property
    def signs(self) -> tuple[str, ...]:
        return tuple(entry.sign for entry in self.entries)

    def read(self, events: list[Event]) -> Reading[Outcome]:
        """Read the run of calls that begins here, if one does."""
        cursor = self._cursor
        start = furthest = cursor.tell()
        cut = False
        for entry in tuple(self.entries):
            cursor.seek(start)
            if not (yield from cursor.accept(entry.marker)):
                continue
            outcome = yield from self._run(entry, events)
            if outcome in (Outcome.WHOLE, Outcome.BROKEN):
                return outcome
            cut = cut or outcome is Outcome.CUT
            furthest = max(furthest, cursor.tell())
        cursor.seek(furthest)
        if not cut:
            yield from self._return_swallowed(start)
        return Outcome.CUT if cut else Outcome.PROSE

    def _run(self, entry: Entry, events: list[Event]) -> Reading[Outcome]:
        cursor, syntax = self._cursor, entry.syntax
        marked = is_distinctive(entry.marker)
        outcome = yield from self._call(syntax, events, marked)
        if outcome is not Outcome.WHOLE:
            return outcome
        while syntax.between is not None:
            before = cursor.tell()
            if not (yield from cursor.accept(syntax.between)):
                break
            outcome = yield from self._call(syntax, events, marked)
            if outcome is Outcome.BROKEN:
                return outcome
            if outcome is not Outcome.WHOLE:
                cursor.seek(before)
                break
        yield from self._end(syntax)
        return Outcome.WHOLE

    def _call(self, syntax: CallSyntax, events: list[Event], marked: bool) -> Reading[Outcome]:
        cursor = self._cursor
        call = CallWriter(self.count, events, self._schemas, marked)
        start = cursor.tell()
        cursor.starved = False
        try:
            yield from syntax.body.read(cursor, call)
        except Malformed:
            if marked or call.started:
                self._expect_more(syntax)
            if not call.started:
                return Outcome.CUT if marked and cursor.starved else Outcome.PROSE
            complete = yield from self._abandon(syntax, call, start)
            outcome = Outcome.BROKEN
        else:
            complete, outcome = True, Outcome.WHOLE
        call.end(complete)
        self.count += 1
        return outcome

    def _end(self, syntax: CallSyntax) -> Reading[None]:
        """Consume the end marker, or as much of it as the model wrote."""
        cursor = self._cursor
        cursor.starved = False
        count = yield from cursor.accept_atoms(syntax.end)
        if cursor.starved:
            cursor.position = len(cursor.text)
        self.owed = " ".join(atoms(syntax.end)[count:])

    def _expect_more(self, syntax: CallSyntax) -> None:
        """After a broken call, the next one of its run has only `between` before it."""
        if syntax.between is not None and (entry := Entry(syntax.between, syntax)) not in self.entries:
            self.entries.append(entry)

    def _abandon(self, syntax: CallSyntax, call: CallWriter, start: int) -> Reading[bool]:
        """Pass the rest of a broken call on as its arguments. True if it lacked only its last bracket."""
        cursor = self._cursor
        if not cursor.starved:
            yield from self._return_swallowed(start)
        end = (syntax.end,) if is_distinctive(syntax.end) else ()
        rest: list[str] = []
        while (yield from cursor.copy_until(finder(end + self.signs), rest.append)):
            if (yield from self._sees_call()) or (yield from cursor.accept_any(end)):
                remainder = "".join(rest).rstrip()
                call.write(remainder)
                return call.settled and not remainder
            rest.append(cursor.take())
        call.write("".join(rest).rstrip())
        return False

    def _return_swallowed(self, start: int) -> Reading[None]:
        """Step back to a marked call that began just before the place where another one failed."""
        cursor = self._cursor
        failure = cursor.tell()
        signs = tuple(entry.sign for entry in self.entries if is_distinctive(entry.marker))
        window = max(start + 1, failure - _SWALLOWED)
        for found in finder(signs).finditer(cursor.since(min(window, failure))):
            cursor.seek(window + found.start())
            if (yield from self._sees_call()):
                return
        cursor.seek(failure)

    def _sees_call(self) -> Reading[bool]:
        for sign in self.signs:
            if (yield from self._cursor.sees(sign)):
                return True
        return False
