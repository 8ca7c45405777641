"""Finding what comes between the values of a `Tagged` body: a tag with its key, or the end."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from callgate_parsers.bodies.run_markers import RunMarkers
from callgate_parsers.bodies.tag import Tag
from callgate_parsers.core.cursor import Cursor, Reading
from callgate_parsers.core.markers import fill, trailing_space
from callgate_parsers.core.near_markers import (
    MAX_STRAY_PIECES,
    accept_in_order,
    accept_piece,
    is_tag_like,
    pieces,
    sees_tag,
    tag_like_pieces,
)
from callgate_parsers.core.schema import Schema
from callgate_parsers.core.writers import CallWriter

if TYPE_CHECKING:
    from callgate_parsers.bodies.tagged import Tagged

_KEY_END = re.compile(r"[^\w.-]")
_MAX_KEY_LENGTH = 64
_AROUND_A_KEY = "=\"'> "
_OTHER_MARKUP = "name = \" ' /"  # What models bring along from other formats that have tags.
_TAG_NAME_END = re.compile(r"""[\s<>="'/]""")
_TAG_END = re.compile(r"[<>\n]")
_ATTRIBUTES = re.compile(r"""(\s+[\w:-]+=("[^"]*"|'[^']*'|\w+))+\s*\Z""")
_CLOSING_BRACKETS = (">", "]", ")", "|")


@dataclass
class Container:
    """An object or an array whose tags are being read. The arguments are the outermost."""

    schema: Schema
    end: str = ""  # The marker that ends it. The outermost has none, since the run's markers do.
    item_key: str = ""  # The key of every tag, if it is an array.
    depth: int = 0
    keys_read: set[str] = field(default_factory=set)
    last_end: str = ""  # The end marker of the value that was read last.
    later_keys: set[str] | None = None  # Found by looking ahead, and only if a value is in doubt.

    def expects(self, key: str) -> bool:
        """Return whether a tag with this key is declared, and may still come."""
        if self.item_key:
            return key == self.item_key
        return self.schema.declares(key) and key not in self.keys_read


class OpenTag(NamedTuple):
    """A tag that has been read up to its value."""

    tag: Tag
    key: str


class TagFinder:
    """Reads and looks for the tags of one call."""

    def __init__(self, body: "Tagged", cursor: Cursor, call: CallWriter, run: RunMarkers) -> None:
        self.body = body
        self.cursor = cursor
        self.call = call
        self.run = run

    def accept_exact_tag(self) -> Reading[OpenTag | None]:
        """If a tag is next as the format writes it, consume it up to its value."""
        cursor = self.cursor
        before = cursor.tell()
        cursor.hit_end = False
        yield from cursor.accept(self.body.separator)
        for tag in self.body.longest_first:
            if key := (yield from tag.read_key(cursor)):
                return OpenTag(tag, key)
        cursor.seek(before)
        return None

    def peek_exact_key(self) -> Reading[str | None]:
        before = self.cursor.tell()
        found = yield from self.accept_exact_tag()
        self.cursor.seek(before)
        return found.key if found else None

    def sees_exact_end(self, container: Container) -> Reading[bool]:
        return self.cursor.sees_any((container.end,) if container.end else self.run.closers)

    def advance(self, container: Container) -> Reading[OpenTag | bool]:
        """Move to the next value and return its tag, or to the container's end and return True.

        Stray pieces of markers on the way are passed over. If neither comes, it returns False.
        """
        cursor = self.cursor
        start = cursor.tell()
        has_start = False
        ran_out = False
        for count in range(MAX_STRAY_PIECES):
            found: OpenTag | bool | None = yield from self.accept_exact_tag()
            ran_out = ran_out or cursor.hit_end
            if isinstance(found, OpenTag):
                found = self._with_bare_key(found, container)
            else:
                found = yield from self.sees_exact_end(container)
            is_exact = found and not count
            if not found and not cursor.hit_limit:
                found = yield from self._accept_declared_key(container, has_start)
                found = found or (yield from self._sees_end_with_a_slip(container, has_start))
            if found:
                if not is_exact:
                    cursor.note_guess()
                return found
            piece = yield from accept_piece(cursor, *self._stray_markers(container))
            if not piece:
                if found := (yield from self._accept_tag_of_another_name(container)):
                    cursor.note_guess()
                    return found
                break
            has_start = has_start or piece in self._start_tags
        cursor.hit_end = cursor.hit_end or ran_out
        cursor.seek(start)
        return False

    def peek(self, container: Container) -> Reading[OpenTag | bool]:
        """Return what `advance` would, and consume nothing."""
        before = self.cursor.tell()
        found = yield from self.advance(container)
        self.cursor.seek(before)
        return found

    @property
    def _start_tags(self) -> tuple[str, ...]:
        return tag_like_pieces(*(tag.start for tag in self.body.tags))

    def _stray_markers(self, container: Container) -> tuple[str, ...]:
        starts = (tag.start for tag in self.body.tags)
        before = container.last_end or self.body.infix
        return (*starts, before, self.body.separator, _OTHER_MARKUP)

    def _with_bare_key(self, found: OpenTag, container: Container) -> OpenTag:
        """Mend `<parameter="n" type="int">`, whose key has been read with all around it."""
        bare_key = _ATTRIBUTES.sub("", found.key).strip(_AROUND_A_KEY)
        if bare_key == found.key or container.schema.declares(found.key):
            return found
        if not container.expects(bare_key):
            return found
        self.cursor.note_repair()
        return OpenTag(found.tag, bare_key)

    def _accept_tag_of_another_name(self, container: Container) -> Reading[OpenTag | None]:
        """Read `<param=n>` for `<parameter=n>`. If this fails, the caller must seek."""
        cursor = self.cursor
        if not ((yield from cursor.accept("<")) and (yield from cursor.take_until(_TAG_NAME_END))):
            return None
        for piece in ("name", "=", ">", '"'):
            yield from cursor.accept(piece)
        return (yield from self._accept_declared_key(container, has_start=False))

    def _accept_declared_key(
        self, container: Container, has_start: bool
    ) -> Reading[OpenTag | None]:
        """Read an expected key and what there is of its `assign`, with markup on a side of it."""
        cursor = self.cursor
        before = cursor.tell()
        yield from cursor.skip_space()
        start = cursor.tell()
        word = yield from cursor.take_until(_KEY_END)
        lengths = range(min(len(word), _MAX_KEY_LENGTH), 0, -1)
        key = next((word[:length] for length in lengths if container.expects(word[:length])), "")
        if key:
            cursor.seek(start + len(key))
            tag, found = yield from self._accept_best_assign(key)
            wanted = pieces(fill(tag.assign, key=key))
            if (
                wanted[-1:] == (">",)
                and ">" not in found
                and (yield from self._accept_attributes())
            ):
                found.append(">")
            is_whole = found[-1:] == list(wanted[-1:]) and len(found) >= len(wanted)
            has_evidence = has_start or is_whole or any(map(is_tag_like, found))
            # The value may follow the key directly, if only the marker between them is missing.
            is_cut_off = key != word and not found and trailing_space(tag.assign)
            may_be_markup = not is_whole and (yield from cursor.peek()) in _CLOSING_BRACKETS
            if has_evidence and not is_cut_off and not may_be_markup:
                if wanted and wanted[-1] not in found:  # The space before it is still there.
                    before_last_piece = fill(tag.assign, key=key).rpartition(wanted[-1])[0]
                    yield from cursor.accept_literal(trailing_space(before_last_piece))
                yield from cursor.accept_literal(trailing_space(tag.assign))
                return OpenTag(tag, key)
        cursor.seek(before)
        return None

    def _accept_best_assign(self, key: str) -> Reading[tuple[Tag, list[str]]]:
        """Consume the `assign` that matches furthest. Return its tag, and the pieces found."""
        cursor = self.cursor
        yield from cursor.accept_any(("'",))
        start = cursor.tell()
        attempts = []
        for tag in self.body.tags:
            cursor.seek(start)
            if pieces(tag.assign)[:1] != ('"',):
                yield from cursor.accept_literal('"')
            found = yield from accept_in_order(cursor, fill(tag.assign, key=key))
            attempts.append((cursor.tell(), tag, found))
        end, tag, found = max(attempts, key=lambda attempt: attempt[0])
        cursor.seek(end)
        return tag, found

    def _accept_attributes(self) -> Reading[bool]:
        """Consume attributes that the format does not have, and the `>` after them."""
        cursor = self.cursor
        before = cursor.tell()
        text = yield from cursor.take_until(_TAG_END)
        if _ATTRIBUTES.match(text) and (yield from cursor.accept_literal(">")):
            return True
        cursor.seek(before)
        return False

    def _sees_end_with_a_slip(self, container: Container, has_start: bool) -> Reading[bool]:
        """Return whether the arguments end at a damaged marker, or at the end of the output."""
        cursor = self.cursor
        if container.end or has_start:
            return False
        if (yield from cursor.sees_end()):
            return True
        if (yield from cursor.sees_any((*self._start_tags, *tag_like_pieces(container.last_end)))):
            return False
        return (yield from sees_tag(cursor, *self.run.all)) and not (
            yield from sees_tag(cursor, *self._start_tags, container.last_end)
        )
