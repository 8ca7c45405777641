"""Reading a tool's name where it stands without quotes, at the start of a body."""

import re

from callgate_parsers.core.cursor import Cursor, Reading
from callgate_parsers.core.near_markers import pieces
from callgate_parsers.core.writers import Schemas

_NAME_END = re.compile(r"[^\w./-]")
_MAX_NAME_LENGTH = 128
_USUAL_NAMESPACE = "functions"
_JOINERS = "./\"' "


def accept_name(cursor: Cursor, schemas: Schemas, followers: tuple[str, ...]) -> Reading[str]:
    """Read a name that one of the `followers` comes after, or consume nothing and return "".

    A name is normally one word. But a client may declare a name with spaces or punctuation in it,
    so the declared names that go on past the first word are tried first.
    """
    yield from cursor.skip_space()
    start = cursor.tell()
    word = yield from cursor.take_until(_NAME_END)
    longer_names = [
        name for name in schemas if name.startswith(word) and _NAME_END.match(name, len(word))
    ]
    for name in [*sorted(longer_names, key=len, reverse=True), word]:
        cursor.seek(start)
        is_next = name and (yield from cursor.accept_literal(name))
        if is_next and (yield from cursor.sees_any(followers)):
            return name
    cursor.seek(start)
    return ""


def accept_declared_name(cursor: Cursor, schemas: Schemas) -> Reading[str]:
    """Read the longest declared name that is next, whatever follows it, or else return "".

    The name may be in quotes. The caller must find evidence of a call in what comes after it.
    """
    before = cursor.tell()
    yield from cursor.accept_any(('"', "'"))
    yield from cursor.skip_space()
    start = cursor.tell()
    word = yield from cursor.take_until(_NAME_END)
    for length in range(min(len(word), _MAX_NAME_LENGTH), 0, -1):
        if word[:length] in schemas:
            cursor.seek(start + length)
            return word[:length]
    cursor.seek(before)
    return ""


def sees_declared_name(cursor: Cursor, schemas: Schemas) -> Reading[bool]:
    before = cursor.tell()
    name = yield from accept_declared_name(cursor, schemas)
    cursor.seek(before)
    return bool(name)


def meant_name(cursor: Cursor, name: str, schemas: Schemas, *markers: str) -> str:
    """Return the declared name within one to which a word of the markers has stuck.

    So `functions.f` and `fjson` can mean `f`. Any other name is returned as it is.
    """
    if name in schemas or len(name) > _MAX_NAME_LENGTH:
        return name
    words = ["", _USUAL_NAMESPACE, *filter(str.isalpha, pieces(*markers))]
    stripped = name.strip(_JOINERS)
    shortened = {stripped.removeprefix(word) for word in words}
    shortened |= {stripped.removesuffix(word) for word in words}
    declared = {each.strip(_JOINERS) for each in shortened} & schemas.keys()
    if len(declared) != 1:
        return name
    cursor.note_repair()
    return declared.pop()
