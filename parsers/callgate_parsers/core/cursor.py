"""The cursor, through which the parser reads output that is still being generated.

Output arrives in chunks, which can end anywhere, even inside a marker. A hand-written state machine
would need a state for every such place. Here the parsing code is made of generators instead, which
are called *readers*. A reader looks like a parser of whole strings:

    def read_key(cursor: Cursor) -> Reading[str]:
        yield from cursor.expect("<key>")
        key = yield from cursor.take_until(KEY_END)
        yield from cursor.expect("</key>")
        return key

When a method of the cursor needs text that has not arrived, it yields. That suspends the whole
chain of `yield from`, with its local variables, until the parser pushes the next chunk and resumes
the outermost reader. No value is ever yielded: results are returned, so `yield from` reads like
`await`. A reader never learns where a chunk ended, so its result cannot depend on the chunking.

The cursor keeps the whole output. To try one reading and fall back on another, a reader notes
`tell()` and later calls `seek()`. A reader that finds what the format does not allow raises
`Malformed`.

The methods' names say what they do at the cursor:

    peek, sees    Look at what is next, and consume nothing.
    accept        Consume it if it is next, and return whether it was.
    expect        Consume it, or raise `Malformed`.
    take, copy    Consume text, and return it or pass it to a `Write`.

Models make slips in their markup. A reader that reads past one says so with `note_repair` or
`note_guess`. Seeking back forgets what was noted on the way, so looking ahead leaves no trace.
"""

import io
import re
from collections.abc import Callable, Generator, Iterator
from itertools import takewhile
from typing import NamedTuple, TypeVar

from callgate_parsers.core.markers import PLACEHOLDER_ENDS, atoms, marker_pattern

T = TypeVar("T")

Reading = Generator[None, None, T]
"""A running reader. It yields while it waits for text, and returns a `T`."""

Write = Callable[[str], object]
"""A function that is given text piece by piece, as the text is read."""

_SPACES = " \t\r\n"
_NOT_SPACE = re.compile(f"[^{_SPACES}]")
_MAX_WORD_LENGTH = 1024


class Malformed(Exception):
    """The text at the cursor is not what the format allows there."""


class _Slip(NamedTuple):
    offset: int
    is_guess: bool


def discard(text: str) -> None:
    """A `Write` that drops its text."""


class Cursor:
    """A position in the model's output.

    `text` is a window on the end of the output, and `position` is an index into that window. Each
    `push` drops what was consumed, so the cost of a chunk does not grow with the output. Readers on
    the hot path use both directly, but only an offset from `tell()` stays valid across a yield.

    `hit_end` tells output that is unfinished from output that is wrong. It is set when a reader
    needs text past the end of the closed output, and the cursor never clears it. So a reader clears
    it, tries something, and then checks whether more text could have changed the result.
    """

    __slots__ = (
        "_output", "_slips", "_waiting_copy", "_window_start", "closed", "cut", "hit_end",
        "position", "text",
    )  # fmt: skip

    def __init__(self) -> None:
        self.text = ""
        self.position = 0
        self.closed = False  # Whether the output has ended.
        self.cut = False  # Whether a limit ended it, and not the model.
        self.hit_end = False
        self._window_start = 0  # The offset in the output at which `text` begins.
        self._output = io.StringIO(newline="")
        # Until its first read, a StringIO only lists what is written to it. Joining a long list
        # in the middle of a reply would be a pause, so the first read happens now.
        self._output.readline()
        # The arguments of `copy_until`, while a reader is waiting in it.
        self._waiting_copy: tuple[re.Pattern[str], Write] | None = None
        self._slips: list[_Slip] = []  # In the order of their offsets.

    @property
    def hit_limit(self) -> bool:
        """Whether a reader has needed text that a limit cut off."""
        return self.hit_end and self.cut

    def push(self, chunk: str) -> bool:
        """Add a chunk of output, and return whether the reader must be resumed.

        Most chunks lie in the middle of prose or of a long string, where the reader is waiting in
        `copy_until`. For speed, such a chunk is copied here, and no generator is resumed.
        """
        self._output.write(chunk)
        if self._waiting_copy:
            stop, write = self._waiting_copy
            text = self.text + chunk  # While a copy waits, `text` is only what it has held back.
            found = stop.search(text)
            if not found:
                self._window_start += len(text)
                self.text = ""
                if text:
                    write(text)
                return False
            start, end = found.span()
            if end == len(text):
                self._window_start += start
                self.text = text[start:]
                if start:
                    write(text[:start])
                return False
        self._window_start += self.position
        self.text = self.text[self.position :] + chunk
        self.position = 0
        return True

    def tell(self) -> int:
        """Return the cursor's offset in the whole output."""
        return self._window_start + self.position

    def seek(self, offset: int) -> None:
        """Move to an offset in the output, and widen the window if it lies before that."""
        if offset < self._window_start:
            self.text = self._output_between(offset, self._window_start) + self.text
            self._window_start = offset
        self.position = offset - self._window_start
        while self._slips and self._slips[-1].offset > offset:
            self._slips.pop()

    def note_repair(self) -> None:
        """Note a slip here that has only one reading, such as an invalid escape."""
        self._slips.append(_Slip(self.tell(), is_guess=False))

    def note_guess(self) -> None:
        """Note a slip here whose reading holds only if the call then fits its tool's schema."""
        self._slips.append(_Slip(self.tell(), is_guess=True))

    def has_slip_since(self, offset: int) -> bool:
        return bool(self._slips) and self._slips[-1].offset >= offset

    def first_slip_since(self, offset: int) -> int:
        """Return the place of the first slip from an offset on, or that offset if there is none."""
        return min((slip.offset for slip in self._slips_since(offset)), default=offset)

    def has_guess_since(self, offset: int) -> bool:
        return any(slip.is_guess for slip in self._slips_since(offset))

    def since(self, offset: int) -> str:
        """Return the text from an earlier `tell()` up to the cursor."""
        return self._output_between(offset, self.tell())

    def _slips_since(self, offset: int) -> Iterator[_Slip]:
        return takewhile(lambda slip: slip.offset >= offset, reversed(self._slips))

    def _output_between(self, start: int, end: int) -> str:
        self._output.seek(start)
        text = self._output.read(end - start)
        self._output.seek(0, io.SEEK_END)
        return text

    def skip_rest(self) -> None:
        """Consume all the text that has arrived."""
        self.position = len(self.text)

    def take(self) -> str:
        """Consume one character and return it. The caller must already have seen it arrive."""
        self.position += 1
        return self.text[self.position - 1]

    def peek(self, count: int = 1) -> Reading[str]:
        """Return the next `count` characters, or fewer at the end of the output."""
        while len(self.text) - self.position < count:
            if self.closed:
                self.hit_end = True
                break
            yield
        return self.text[self.position : self.position + count]

    def copy_until(self, stop: re.Pattern[str], write: Write) -> Reading[str]:
        """Pass text to `write` as it arrives, up to a match of `stop`.

        Return the first character of the match without consuming it, or "" at the end of the
        output. If `stop` looks for several characters, it must also match their beginning at the
        end of a text, as the patterns of `markers.start_pattern` do. A match that reaches the end
        of what has arrived is held back until more text shows whether it stands.
        """
        while True:
            text = self.text
            start = self.position
            found = stop.search(text, start)
            end = found.start() if found else len(text)
            self.position = end
            if end > start:
                write(text[start:end])
            if found and (found.end() < len(text) or self.closed):
                return text[end]
            if self.closed:
                self.hit_end = True
                return ""
            self._window_start += end
            self.text = text[end:]
            self.position = 0
            self._waiting_copy = (stop, write)
            yield
            self._waiting_copy = None

    def take_until(self, stop: re.Pattern[str]) -> Reading[str]:
        """Consume a name, a key or a number up to a match of `stop`, and return it.

        Every chunk searches the word again from its start. Its length is limited to keep that
        cheap.
        """
        while True:
            end = self.position + _MAX_WORD_LENGTH
            if found := stop.search(self.text, self.position, end):
                end = found.start()
                break
            if len(self.text) >= end:
                break
            if self.closed:
                self.hit_end = True
                break
            yield
        word = self.text[self.position : end]
        self.position += len(word)
        return word

    def skip_space(self, write: Write = discard) -> Reading[str]:
        """Consume whitespace. Return the next character without consuming it, or "" at the end."""
        while True:
            text = self.text
            start = self.position
            character = text[start : start + 1]
            # For speed. At the end of the text `character` is "", which counts as in `_SPACES`.
            if character not in _SPACES:
                return character
            found = _NOT_SPACE.search(text, start) if character else None
            end = self.position = found.start() if found else len(text)
            if end > start:
                write(text[start:end])
            if found:
                return text[end]
            if self.closed:
                self.hit_end = True
                return ""
            yield

    def sees_end(self) -> Reading[bool]:
        """Return whether only whitespace is left of an output that the model ended itself."""
        before = self.tell()
        is_at_end = (yield from self.skip_space()) == ""
        self.seek(before)
        return is_at_end and not self.cut

    def accept_literal(self, literal: str) -> Reading[bool]:
        """Consume exactly this text if it is next. Wait only while what has arrived fits it."""
        length = len(literal)
        while (arrived := self.text[self.position : self.position + length]) != literal:
            if not literal.startswith(arrived):
                return False
            if self.closed:
                self.hit_end = True
                return False
            yield
        self.position += length
        return True

    def accept_atoms(self, marker: str) -> Reading[int]:
        """Consume as many of the marker's atoms as are next, and return how many that is."""
        marker_atoms = atoms(marker)
        for count, atom in enumerate(marker_atoms):
            before = self.tell()
            yield from self.skip_space()
            if placeholder_end := PLACEHOLDER_ENDS.get(atom):
                matched = (yield from self.take_until(placeholder_end)) != ""
            else:
                matched = yield from self.accept_literal(atom)
            if not matched:
                self.seek(before)
                return count
        return len(marker_atoms)

    def accept(self, marker: str, consume: bool = True) -> Reading[bool]:
        """Consume the whole marker if it is next, and otherwise nothing.

        Any whitespace may come before each atom. A marker with no atoms, such as "", is always
        next.
        """
        pattern = marker_pattern(marker)
        while pattern:  # For speed, one regular expression settles most markers.
            found = pattern.match(self.text, self.position)
            if not found:
                return False
            if found.lastindex:
                if consume:
                    self.position = found.end()
                return True
            if self.closed:
                self.hit_end = True
                return False
            if found.end() - self.position > _MAX_WORD_LENGTH:
                break  # To match so much whitespace again for each chunk would be quadratic.
            yield
        before = self.tell()
        is_next = (yield from self.accept_atoms(marker)) == len(atoms(marker))
        if not (is_next and consume):
            self.seek(before)
        return is_next

    def accept_any(self, markers: tuple[str, ...]) -> Reading[bool]:
        """Consume the first of the markers that is next, if any is."""
        for marker in markers:
            if (yield from self.accept(marker)):
                return True
        return False

    def sees(self, marker: str) -> Reading[bool]:
        """Return whether the marker is next."""
        return self.accept(marker, consume=False)

    def sees_any(self, markers: tuple[str, ...]) -> Reading[bool]:
        """Return whether one of the markers is next."""
        for marker in markers:
            if (yield from self.accept(marker, consume=False)):
                return True
        return False

    def expect(self, marker: str) -> Reading[None]:
        """Consume the marker, or raise `Malformed`."""
        if not (yield from self.accept(marker)):
            raise Malformed


def cursor_over(text: str) -> Cursor:
    """Return a cursor over a finished text. A reader never waits on it, so one `next` runs it."""
    cursor = Cursor()
    cursor.push(text)
    cursor.closed = True
    return cursor
