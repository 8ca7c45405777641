"""Losing no text of a call that turns out to be broken."""

from typing import TypeVar

from callgate_parsers.cursor import Cursor, Malformed, Reading
from callgate_parsers.writers import CallWriter

T = TypeVar("T")


def kept_if_broken(cursor: Cursor, call: CallWriter, reading: Reading[T]) -> Reading[T]:
    """For a reading that writes nothing as it goes. If it fails, its text is left to go with the broken call."""
    start = cursor.tell()
    try:
        return (yield from reading)
    except Malformed:
        if call.started and not cursor.cut:
            cursor.seek(start)
        raise
