"""The markers around one raw value: `<parameter name="k">v</parameter>`."""

import html
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import msgspec

from callgate_parsers.cursor import Cursor, Malformed, Reading, Write
from callgate_parsers.markers import PLACEHOLDERS, atoms, fill, leading_space, trailing_space, whole_or_cut
from callgate_parsers.values.json_literals import escape
from callgate_parsers.values.schema import ANY_KIND, Kinds

_ENTITY = re.compile(r"&(lt|gt|amp|quot|apos|#[0-9]{2,4}|#x[0-9a-fA-F]{2,3});")
_ENTITY_END = re.compile(r"[^&#\w]")


@dataclass(frozen=True)
class Tag:
    """`start KEY assign VALUE end`. The whitespace that ends `assign` and begins `end` is not part of the value."""

    start: str
    assign: str
    end: str
    kinds: Kinds = ANY_KIND  # The types of value that the template writes in this tag.
    escapes: Literal["", "json", "xml"] = ""

    def read_key(self, cursor: Cursor) -> Reading[str | None]:
        """Consume all up to the value. If this tag is not next, consume nothing."""
        before = cursor.tell()
        if (yield from cursor.accept(self.start)):
            yield from cursor.skip_space()
            key = (yield from cursor.take_until(_key_end(self.assign))).strip()
            if key and not key.startswith("/") and (yield from cursor.accept(fill(self.assign, key=key))):
                yield from cursor.accept_literal(trailing_space(self.assign))
                return key
        cursor.seek(before)
        return None

    def copy(self, cursor: Cursor, ends: tuple[str, ...], write: Write) -> Reading[bool]:
        """Write the value's text up to a place where one of `ends` may begin. False at the end of the output."""
        stop = _value_stop(ends, self.escapes)
        while character := (yield from cursor.copy_until(stop, write)):
            if self.escapes == "json" and character == "\\":
                write((yield from _unescape_json(cursor)))
            elif self.escapes == "xml" and character == "&":
                word = yield from cursor.take_until(_ENTITY_END)
                word += ";" if (yield from cursor.accept_literal(";")) else ""
                write(_ENTITY.sub(lambda entity: html.unescape(entity[0]), word))
            else:
                return True
        return False

    def escaped(self, text: str) -> str:
        return {"": str, "json": escape, "xml": html.escape}[self.escapes](text)  # type: ignore[operator,no-any-return]


@lru_cache(maxsize=256)
def _key_end(assign: str) -> re.Pattern[str]:
    return re.compile(rf"[\n<{re.escape((assign.strip() or assign)[:1])}]")


@lru_cache(maxsize=1024)
def _value_stop(ends: tuple[str, ...], escapes: str) -> re.Pattern[str]:
    firsts = {(leading_space(end), next((atom for atom in atoms(end) if atom not in PLACEHOLDERS), "")) for end in ends}
    literals = {text for space, atom in firsts for text in (space + atom, atom) if text}
    return re.compile(
        "|".join(map(whole_or_cut, sorted(literals | {"json": {"\\"}, "xml": {"&"}}.get(escapes, set()))))
    )


def _unescape_json(cursor: Cursor) -> Reading[str]:
    """Decode one escape, or the two that make up a character."""
    length = 6 if (yield from cursor.peek(2)) == "\\u" else 2
    if re.fullmatch(r"\\u[dD][89abAB]..", (yield from cursor.peek(length))):
        length = 12
    sequence = yield from cursor.peek(length)
    try:
        text = msgspec.json.decode(f'"{sequence}"', type=str)
    except msgspec.DecodeError:
        raise Malformed from None
    cursor.position += len(sequence)
    return text
