"""Finding where a raw value ends, which is the hardest part of reading a `Tagged` body.

A value has no escapes, so any marker in it may be data. And a model may forget the value's end
marker, so any marker in it may also be the next argument or the end of the call. The value streams
up to the first such marker. There the reader looks ahead until one reading is left:

    The value's end marker   It ends the value if a tag or the end of the call follows.
    Another argument's tag   It does if its key is declared, and is given nowhere else in the call.
    The end of the call      It does if only markup leads from there to another call or to the end
                             of the output, or if the value's end marker never comes.
    Another call             It is data if it is whole, and the value's end marker comes after it.
"""

import re
from functools import lru_cache

from callgate_parsers.bodies.run_markers import RunMarkers
from callgate_parsers.bodies.tag import Tag
from callgate_parsers.bodies.tag_finder import Container, OpenTag, TagFinder
from callgate_parsers.bodies.tool_name import accept_name
from callgate_parsers.core.cursor import Malformed, Reading, Write, discard
from callgate_parsers.core.markers import TAG, atoms, fill, leading_space, start_pattern
from callgate_parsers.core.near_markers import (
    accept_in_order,
    is_tag_like,
    near_start,
    pieces,
    tag_like_pieces,
)

_ESCAPE_STARTS = {"": "", "json": r"|\\", "xml": "|&"}
_CLOSING_TAG_AT_THE_END = re.compile(r"</(?P<name>[^<>\s]*)>?\Z")
_MAX_TAG_LENGTH = 80


@lru_cache(maxsize=256)
def _stop(tag: Tag, tags: tuple[Tag, ...], separator: str, run: RunMarkers) -> re.Pattern[str]:
    """Return the pattern for an escape, and for a marker with any whitespace of its own."""
    markers = (tag.end, *(separator + other.start for other in tags), *run.closers, run.start)
    marker = near_start(*markers)
    spaces = [leading_space(each) for each in markers[:-1]]
    longest = 2 * max(map(len, spaces)) + 1
    characters = re.escape("".join(sorted(set("".join(spaces)))))
    space = "".join(
        rf"|{re.escape(first)}[{characters}]{{0,{longest - 1}}}(?:\Z|{marker})"
        for first in sorted(set("".join(spaces)))
    )
    return re.compile(marker + space + _ESCAPE_STARTS[tag.escapes])


class TagValue:
    """Reads the text of one value, through its end marker."""

    def __init__(self, finder: TagFinder, container: Container, opened: OpenTag) -> None:
        self.holds_end_marker = False  # Whether it has its own end marker inside, as data.
        self._finder = finder
        self._cursor = finder.cursor
        self._container = container
        self._tag = opened.tag
        self._end = fill(opened.tag.end, key=opened.key)
        self._start = finder.cursor.tell()
        self._is_data_until = 0

    def read(self, write: Write) -> Reading[None]:
        cursor, body = self._cursor, self._finder.body
        stop = _stop(self._tag, body.tags, body.separator, self._finder.run)
        while (yield from self._tag.copy(cursor, stop, write)):
            spaces: list[str] = []
            if not (yield from cursor.skip_space(spaces.append)):
                break
            space = "".join(spaces)
            marker_start = cursor.tell()
            if marker_start >= self._is_data_until:
                cursor.hit_end = False
                if (yield from self._accept_end()):
                    write(space.removesuffix(leading_space(self._end)))
                    return
                if cursor.hit_limit:
                    cursor.skip_rest()  # Half a marker does not belong in the arguments.
                    break
                cursor.seek(marker_start)
                if (yield from self._sees_what_follows_an_end(space)):
                    write(self._space_of_value(space))
                    cursor.note_guess()
                    return
            write(space + cursor.take())
        raise Malformed

    def _accept_end(self) -> Reading[bool]:
        """Consume the end marker, if what follows shows it to be one. Else the caller must seek."""
        cursor = self._cursor
        start = cursor.tell()
        if (yield from cursor.accept(self._end)):
            if (yield from self._sees_exact_follower()):
                return True
            if not atoms(self._end):
                return False
            self.holds_end_marker = not (yield from self._peek_past_slip(start))
            return not self.holds_end_marker
        found = yield from accept_in_order(cursor, self._end)
        has_own_tag = set(tag_like_pieces(self._end)[-1:]) & set(found)
        if has_own_tag and len(found) >= len(pieces(self._end)) - 1 and not self.holds_end_marker:
            follower = yield from self._peek_past_slip(start)
            if follower is True or (follower and self._container.expects(follower.key)):
                cursor.note_guess()
                return True
        return False

    def _peek_past_slip(self, marker_start: int) -> Reading[OpenTag | bool]:
        """Return what follows a doubtful end marker, as `TagFinder.advance` does.

        But return False if the true end marker is still to come, so that this is the value's text.
        Thus `a[0]` keeps its bracket before `]]>`, and XML keeps its last closing tags.
        """
        cursor = self._cursor
        before = cursor.tell()
        follower = yield from self._finder.advance(self._container)
        extra, exact_marker, _ = cursor.since(marker_start).rpartition(self._end.strip())
        if follower and exact_marker and extra:
            follower = self._is_repeat_of_end(extra.strip(), marker_start) and follower
        if follower is True and (yield from self._goes_on_past_damaged_closer()):
            follower = False
        cursor.seek(before)
        return follower

    def _goes_on_past_damaged_closer(self) -> Reading[bool]:
        """Return whether the end marker comes before the call ends. The caller must seek."""
        run = self._finder.run
        if (yield from self._finder.sees_exact_end(self._container)):
            return False
        markers = (self._end, *run.closers, run.start, run.last_tag_of_start)
        if (yield from self._skip_to_any(markers)) != self._end:
            return False
        self._is_data_until = self._cursor.tell()
        return True

    def _is_repeat_of_end(self, text: str, offset: int) -> bool:
        """Return whether a text before the end marker only repeats it, or a tag of it."""
        end = self._end.strip()
        if text.replace(end, "").strip() not in ("", *filter(is_tag_like, atoms(end))):
            return False
        # A value may have a tag of the same name, which this would close.
        tag = _CLOSING_TAG_AT_THE_END.search(text)
        value = self._cursor.since(self._start)[: offset - self._start]
        return not tag or value.count(f"<{tag['name']}") <= value.count(f"</{tag['name']}")

    def _sees_exact_follower(self) -> Reading[bool]:
        finder = self._finder
        if (yield from finder.peek_exact_key()):
            return True
        return (yield from finder.sees_exact_end(self._container)) or self._cursor.hit_end

    def _sees_what_follows_an_end(self, space: str) -> Reading[bool]:
        """Return whether the end marker is missing here."""
        finder = self._finder
        sees_call = bool(atoms(finder.run.start)) and (yield from self._sees(finder.run.start))
        if sees_call and (yield from self._is_quoted_call()):
            return False
        if key := (yield from finder.peek_exact_key()):
            is_missing = yield from self._is_next_argument(key, space)
        elif (yield from finder.sees_exact_end(self._container)):
            is_missing = bool(self._container.end) or (yield from self._is_end_of_call())
        else:
            is_missing = False
        if is_missing:
            self._refuse_unknown_end_marker()
        elif (yield from self._sees_call_with_arguments()):
            raise Malformed  # Its own end markers would be taken for this value's.
        return is_missing

    def _is_next_argument(self, key: str, space: str) -> Reading[bool]:
        container = self._container
        if not container.expects(key):
            return False
        # An optional argument must also be laid out as the format does it, not within a line.
        own_space = leading_space(self._end) or leading_space(self._tag.start)
        if own_space and not space and key not in container.schema.required:
            return False
        if self._finder.body.item_key:
            return True  # Its tags nest, so a value that holds any is made of them.
        if container.later_keys is None:
            container.later_keys = yield from self._find_later_keys()
        return key not in container.later_keys and not self._cursor.hit_limit

    def _find_later_keys(self) -> Reading[set[str]]:
        """Return the keys that follow this value if the call is read just as it is written."""
        cursor, finder = self._cursor, self._finder
        before = cursor.tell()
        keys = set()
        end = self._end
        while (yield from self._skip_to_any((end, finder.run.start))) == end:
            yield from cursor.accept(end)
            if found := (yield from finder.accept_exact_tag()):
                keys.add(found.key)
                end = fill(found.tag.end, key=found.key)
            elif (yield from finder.sees_exact_end(self._container)):
                break
        cursor.seek(before)
        return keys

    def _is_end_of_call(self) -> Reading[bool]:
        cursor, run = self._cursor, self._finder.run
        if (yield from run.sees_only_markup_ahead(cursor, self._finder.call.schemas)):
            return True
        before = cursor.tell()
        is_end = False
        if atoms(run.end) and (yield from cursor.accept(run.end)):
            # One tag in the middle of a sentence is only a mention, and is not worth holding for.
            is_mention = len(TAG.findall(run.end)) < 2 and (yield from cursor.peek()) == " "
            if not is_mention:
                later = yield from self._skip_to_any((self._end, *run.closers, run.start))
                is_end = later in ("", run.start) and not cursor.hit_limit
        cursor.seek(before)
        return is_end

    def _is_quoted_call(self) -> Reading[bool]:
        """Return whether the call that begins here is data, which it is if the value goes on."""
        cursor, run = self._cursor, self._finder.run
        before = cursor.tell()
        yield from self._accept_call_start(run.start)
        is_quoted = False
        if (yield from self._skip_to_any((run.end, run.start))) == run.end:
            yield from cursor.accept(run.end)
            end_of_call = cursor.tell()
            if (yield from self._skip_to_any((self._end, run.start))):
                self._is_data_until = end_of_call
                is_quoted = True
        was_cut = cursor.hit_limit
        cursor.seek(before)
        return is_quoted or was_cut

    def _sees_call_with_arguments(self) -> Reading[bool]:
        finder = self._finder
        before = self._cursor.tell()
        found = False
        for marker in (finder.run.start, finder.run.last_tag_of_start):
            if not found and (yield from self._accept_call_start(marker)):
                found = bool((yield from finder.peek_exact_key()))
            self._cursor.seek(before)
        return found

    def _accept_call_start(self, marker: str) -> Reading[bool]:
        """Read the marker, a name and the infix. If it fails, the caller must seek.

        A name that is not declared counts only if an argument follows it.
        """
        cursor, finder = self._cursor, self._finder
        body, run = finder.body, finder.run
        if not (atoms(marker) and (yield from cursor.accept(marker))):
            return False
        name = yield from accept_name(cursor, {}, body.after_name + run.closers)
        if not (name and (yield from cursor.accept(body.infix))):
            return False
        return name in finder.call.schemas or bool((yield from finder.peek_exact_key()))

    def _sees(self, marker: str) -> Reading[bool]:
        """Return whether a marker is next. A run's start counts only if a call follows it."""
        if marker != self._finder.run.start:
            return (yield from self._cursor.sees(marker))
        before = self._cursor.tell()
        found = yield from self._accept_call_start(marker)
        self._cursor.seek(before)
        return found

    def _skip_to_any(self, markers: tuple[str, ...]) -> Reading[str]:
        """Move to the first of these markers that comes, and return it, or "" at the end."""
        cursor = self._cursor
        markers = tuple(marker for marker in markers if atoms(marker))
        while (yield from cursor.copy_until(start_pattern(markers), discard)):
            for marker in markers:
                if (yield from self._sees(marker)):
                    cursor.hit_end = False
                    return marker
            cursor.take()
        return ""

    def _refuse_unknown_end_marker(self) -> None:
        """Raise `Malformed` if the value has something that may be meant as its end marker."""
        text = self._cursor.since(self._start).rstrip()
        before_closing_tag = self._end.partition("</")[0].strip()  # As the `]]>` of CDATA.
        if self.holds_end_marker or (before_closing_tag and text.endswith(before_closing_tag)):
            raise Malformed
        closing_tag = _CLOSING_TAG_AT_THE_END.search(text[-_MAX_TAG_LENGTH:])
        if closing_tag and f"<{closing_tag['name']}" not in text:
            raise Malformed

    def _space_of_value(self, space: str) -> str:
        """Return the part of the whitespace before a missing end marker that is the value's.

        The markers on both sides of the gap may each have left their own. But if the marker's whole
        line is missing from a text of several lines, the first newline is the text's last.
        """
        own_space = leading_space(self._end)
        next_space = leading_space(self._tag.start) or leading_space(self._finder.run.end)
        has_lines = "\n" in self._cursor.since(self._start).rstrip()
        if own_space and next_space and has_lines and space == own_space + next_space:
            return own_space
        if space.endswith(own_space + next_space):
            return space.removesuffix(own_space + next_space)
        return space.removesuffix(own_space or next_space)
