"""Reading a text that is still being written.

A reader is a generator that yields whenever it needs text that has not arrived. So it is written like
a parser of whole strings, and its result cannot depend on how the text was cut into chunks.
"""

import io
import re
from collections.abc import Callable, Generator
from typing import TypeVar

from callgate_parsers.markers import PLACEHOLDERS, atoms

T = TypeVar("T")
Reading = Generator[None, None, T]
Write = Callable[[str], object]

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_LONGEST_WORD = 1024


class Malformed(Exception):
    """The text at the cursor is not what the format allows there."""


def discard(text: str) -> None:
    """The `Write` that keeps nothing."""


class Cursor:
    """A position in the output. Readers on the hot path use `text` and `position` directly."""

    def __init__(self) -> None:
        self.text = ""
        self.position = 0
        self.closed = False
        self.cut = False  # Whether a limit ended the output, not the model.
        self.starved = False  # Whether a reader has asked for text past the end of the output.
        self._offset = 0  # Where `text` begins in the output.
        self._output = io.StringIO(newline="")
        self._output.readline()  # Until it is first read it only lists what is written, and joining that is a pause.
        self._copying: tuple[re.Pattern[str], Write] | None = None

    def push(self, chunk: str) -> bool:
        """Add text, and say whether the reader must be resumed. Most chunks just continue a `copy_until`."""
        self._output.write(chunk)
        if self._copying and not self._copying[0].search(chunk):
            self._offset += len(self.text) + len(chunk)
            self.text, self.position = "", 0
            if chunk:
                self._copying[1](chunk)
            return False
        self._offset += self.position
        self.text = self.text[self.position :] + chunk
        self.position = 0
        return True

    def skip_rest(self) -> None:
        self.position = len(self.text)

    def tell(self) -> int:
        return self._offset + self.position

    def seek(self, offset: int) -> None:
        if offset < self._offset:
            self.text = self._recall(offset, self._offset) + self.text
            self._offset = offset
        self.position = offset - self._offset

    def since(self, offset: int) -> str:
        """The text from an earlier `tell()` up to here."""
        return self._recall(offset, self.tell())

    def _recall(self, start: int, end: int) -> str:
        self._output.seek(start)
        text = self._output.read(end - start)
        self._output.seek(0, io.SEEK_END)
        return text

    def peek(self, count: int = 1) -> Reading[str]:
        """The next characters, without consuming them. Fewer come back only at the end of the output."""
        while len(self.text) - self.position < count:
            if self.closed:
                self.starved = True
                break
            yield
        return self.text[self.position : self.position + count]

    def copy_until(self, stop: re.Pattern[str], write: Write) -> Reading[str]:
        """Write text as it arrives, up to a match of `stop`. Return the character there, or "" at the end."""
        while True:
            text, start = self.text, self.position
            found = stop.search(text, start)
            self.position = end = found.start() if found else len(text)
            if end > start:
                write(text[start:end])
            if found:
                return text[end]
            if self.closed:
                self.starved = True
                return ""
            self._copying = (stop, write)
            yield
            self._copying = None

    def take_until(self, stop: re.Pattern[str]) -> Reading[str]:
        """Consume a name, a key or a number. Its length is bounded, so that looking ahead stays cheap."""
        while not (found := stop.search(self.text, self.position, self.position + _LONGEST_WORD)):
            if len(self.text) - self.position >= _LONGEST_WORD:
                break
            if self.closed:
                self.starved = True
                break
            yield
        word = self.text[self.position : found.start() if found else self.position + _LONGEST_WORD]
        self.position += len(word)
        return word

    def skip_space(self, write: Write = discard) -> Reading[str]:
        """Return the first character that is not whitespace, without consuming it."""
        return self.copy_until(_NOT_SPACE, write)

    def accept_literal(self, literal: str) -> Reading[bool]:
        """Consume exactly this text if it is next. Waits only while what has arrived agrees with it."""
        while not self.text.startswith(literal, self.position):
            if not literal.startswith(self.text[self.position : self.position + len(literal)]):
                return False
            if self.closed:
                self.starved = True
                return False
            yield
        self.position += len(literal)
        return True

    def accept_atoms(self, marker: str) -> Reading[int]:
        """Consume as many of the marker's atoms as are next, and count them."""
        for count, atom in enumerate(atoms(marker)):
            before = self.tell()
            yield from self.skip_space()
            end = PLACEHOLDERS.get(atom)
            if not ((yield from self.take_until(end)) if end else (yield from self.accept_literal(atom))):
                self.seek(before)
                return count
        return len(atoms(marker))

    def accept(self, marker: str) -> Reading[bool]:
        """Consume the whole marker if it is next, and otherwise nothing."""
        before = self.tell()
        if (yield from self.accept_atoms(marker)) == len(atoms(marker)):
            return True
        self.seek(before)
        return False

    def accept_any(self, markers: tuple[str, ...]) -> Reading[bool]:
        for marker in markers:
            if (yield from self.accept(marker)):
                return True
        return False

    def sees(self, marker: str) -> Reading[bool]:
        """Whether the marker is next. Consumes nothing."""
        before = self.tell()
        found = yield from self.accept(marker)
        self.seek(before)
        return found

    def sees_any(self, markers: tuple[str, ...]) -> Reading[bool]:
        before = self.tell()
        found = yield from self.accept_any(markers)
        self.seek(before)
        return found

    def expect(self, marker: str) -> Reading[None]:
        if not (yield from self.accept(marker)):
            raise Malformed

    def take(self) -> str:
        """Consume the character that a reader has just seen."""
        self.position += 1
        return self.text[self.position - 1]
