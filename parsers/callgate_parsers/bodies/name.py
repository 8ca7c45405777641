"""A tool's name where it stands bare, at the start of a body."""

import re

from callgate_parsers.cursor import Cursor, Malformed, Reading
from callgate_parsers.writers import CallWriter

_NAME_END = re.compile(r"[^\w./-]")


def read_name(cursor: Cursor, call: CallWriter, followers: tuple[str, ...]) -> Reading[str]:
    """Read up to one of the markers that follow a name. Only a declared name can hold spaces or punctuation."""
    yield from cursor.skip_space()
    start = cursor.tell()
    name = yield from cursor.take_until(_NAME_END)
    after_word = cursor.tell()
    longer = [
        declared for declared in call.schemas if declared.startswith(name) and _NAME_END.match(declared, len(name))
    ]
    for declared in sorted(longer, key=len, reverse=True):
        cursor.seek(start)
        if (yield from cursor.accept_literal(declared)) and (yield from cursor.sees_any(followers)):
            return declared
    cursor.seek(after_word)
    call.check(name)
    if not (yield from cursor.sees_any(followers)):
        raise Malformed
    return name
