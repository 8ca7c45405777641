"""The kinds of call body, one to a file."""

from typing import Protocol

from callgate_parsers.cursor import Cursor, Reading
from callgate_parsers.writers import CallWriter


class Body(Protocol):
    """How one call's name and arguments are written."""

    @property
    def opening(self) -> str:
        """The marker with which a body begins, or "" if it begins with the tool's name."""

    def read(self, cursor: Cursor, call: CallWriter) -> Reading[None]:
        """Read one body into `call`, or raise `Malformed`."""
