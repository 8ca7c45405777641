"""Reading runs of calls, and getting past a broken one without losing text or the calls after it."""

from enum import Enum, auto

from callgate_parsers.cursor import Cursor, Malformed, Reading
from callgate_parsers.entries import Entry, entries
from callgate_parsers.events import Event
from callgate_parsers.markers import TAG, atoms, finder, is_distinctive
from callgate_parsers.syntax import CallSyntax
from callgate_parsers.writers import CallWriter, Schemas

# A string that is never closed swallows the next call's start marker, and fails within this many characters of it.
_SWALLOWED = 64
_JSON_SEPARATORS = (",", ";", "")


class Outcome(Enum):
    PROSE = auto()  # No call went out. The text up to the cursor is prose.
    CUT = auto()  # The output ended in what was meant as a call, before any of it went out.
    BROKEN = auto()  # Calls went out, and the last is not complete.
    WHOLE = auto()


class CallReader:
    def __init__(self, cursor: Cursor, syntaxes: tuple[CallSyntax, ...], schemas: Schemas) -> None:
        self.count = 0
        self.was_marked = False  # Whether a call's own marker stood where `read` last found no call.
        self.owed = ""  # The end marker of the last run, if text came in its place.
        self.signs: tuple[str, ...] = ()
        self._cursor = cursor
        self._schemas = schemas
        self._entries: list[Entry] = []
        for entry in entries(syntaxes) if schemas else ():
            self._add(entry)

    def _add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self.signs += entry.signs(tuple(self._schemas))

    def read(self, events: list[Event]) -> Reading[Outcome]:
        """Read the run of calls that begins here, if one does."""
        cursor = self._cursor
        start = furthest = cursor.tell()
        cut = False
        failed: list[CallSyntax] = []
        for entry in tuple(self._entries):
            cursor.seek(start)
            cursor.starved = False
            count = yield from cursor.accept_atoms(entry.marker)
            if count < len(atoms(entry.marker)):
                cut = cut or (cursor.starved and entry.marked and count > 0)
                continue
            outcome = yield from self._run(entry, events)
            if outcome in (Outcome.WHOLE, Outcome.BROKEN):
                return outcome
            cut = cut or outcome is Outcome.CUT
            furthest = max(furthest, cursor.tell())
            failed += [entry.syntax] if entry.marked else []
        cursor.seek(furthest)
        self.was_marked = bool(failed)
        if cut:
            return Outcome.CUT
        for syntax in failed:
            self._expect_more(syntax)
        yield from self._return_swallowed(start)
        return Outcome.PROSE

    def _run(self, entry: Entry, events: list[Event]) -> Reading[Outcome]:
        outcome = yield from self._call(entry.syntax, events, entry.marked)
        if outcome is not Outcome.WHOLE:
            return outcome
        while (outcome := (yield from self._next_call(entry, events))) is Outcome.WHOLE:
            pass
        if outcome is Outcome.BROKEN:
            return outcome
        if outcome is Outcome.CUT and self._cursor.cut:
            self._cursor.skip_rest()
        yield from self._end(entry.syntax)
        return Outcome.WHOLE

    def _next_call(self, entry: Entry, events: list[Event]) -> Reading[Outcome]:
        """Read a further call of the run. Unless one goes out, consume nothing."""
        cursor, syntax = self._cursor, entry.syntax
        stated = {} if syntax.between is None else {syntax.between: entry.marked or is_distinctive(syntax.between)}
        usual = _JSON_SEPARATORS if syntax.body.opening.startswith("{") else ()
        before = cursor.tell()
        cut = False
        for separator in dict.fromkeys([*stated, *usual]):
            cursor.starved = False
            if (yield from cursor.accept(separator)):
                outcome = yield from self._call(syntax, events, stated.get(separator, False))
                if outcome in (Outcome.WHOLE, Outcome.BROKEN):
                    return outcome
            cut = cut or (cursor.starved and separator in stated)
            cursor.seek(before)
        return Outcome.CUT if cut else Outcome.PROSE

    def _call(self, syntax: CallSyntax, events: list[Event], marked: bool) -> Reading[Outcome]:
        cursor = self._cursor
        call = CallWriter(self.count, events, self._schemas, marked)
        start = cursor.tell()
        cursor.starved = False
        try:
            yield from syntax.body.read(cursor, call, syntax.closers)
        except Malformed:
            if not call.started:
                return Outcome.CUT if (marked or call.named) and cursor.starved else Outcome.PROSE
            self._expect_more(syntax)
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
        for skipped in (0, *(tag.start() for tag in TAG.finditer(syntax.end))):
            if count := (yield from cursor.accept_atoms(syntax.end[skipped:])):
                self.owed = " ".join(atoms(syntax.end[skipped:])[count:])
                break
        else:
            self.owed = syntax.end
        if cursor.starved:
            cursor.skip_rest()

    def _expect_more(self, syntax: CallSyntax) -> None:
        """After a broken call, the next one of its run has only `between` before it."""
        if syntax.between is not None:
            entry = Entry(syntax.between, syntax, is_distinctive(syntax.between))
            if entry not in self._entries:
                self._add(entry)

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
        signs = tuple(sign for entry in self._entries if entry.marked for sign in entry.signs(()))
        window = max(start + 1, failure - _SWALLOWED)
        for found in finder(signs).finditer(cursor.since(min(window, failure))):
            cursor.seek(window + found.start())
            if (yield from cursor.sees_any(signs)):
                return
        cursor.seek(failure)

    def _sees_call(self) -> Reading[bool]:
        """Whether a call begins here. With no marker and no opening, that takes a declared name."""
        for entry in self._entries:
            bare = not (entry.marked or entry.syntax.body.opening)
            signs = tuple(f"{entry.marker} {name}" for name in self._schemas) if bare else entry.signs(())
            if (yield from self._cursor.sees(entry.marker)) and (yield from self._cursor.sees_any(signs)):
                return True
        return False
