"""Matching markers that a model wrote with a slip: a piece is missing, doubled or misspelt.

A marker is cut into *pieces*, which are finer than its atoms:

    pieces('<invoke name="') == ("<invoke", "name", "=", '"')

Nothing here decides that a slip was made. A reader uses these only after the marker as it should be
has failed, and believes them only if what follows is right, such as a declared name or key.
"""

import re
from functools import lru_cache

from callgate_parsers.core.comparison import common_prefix_length
from callgate_parsers.core.cursor import Cursor, Reading
from callgate_parsers.core.markers import MATCHES_NOTHING, PLACEHOLDER, PLACEHOLDER_ENDS, TAG

MAX_STRAY_PIECES = 24  # How many pieces a reader passes over in one place.

_PIECE = re.compile(rf"""{TAG.pattern}|<[^\s<>="']+|\w+|\S""")
_MIN_MISSPELT_LENGTH = 4  # A shorter piece with a slip is too like anything else.
_START_LENGTH = 5  # How much of a marker `near_start` looks at.
_SIBLING_LIKENESS = 0.6
_MAX_SIBLING_EXCESS = 8  # How much longer a sibling can be than the tag that it stands for.
_ANY_CHARACTER = "\0"


@lru_cache(maxsize=4096)
def pieces(*markers: str) -> tuple[str, ...]:
    """Cut markers into placeholders, tags, the beginnings of tags, words and single characters."""
    found: list[str] = []
    for marker in markers:
        for part in PLACEHOLDER.split(marker):
            found += [part] if part in PLACEHOLDER_ENDS else _PIECE.findall(part)
    return tuple(found)


def is_tag_like(piece: str) -> bool:
    """Return whether a piece is evidence of markup, as `<invoke` is, and `name` and `=` are not."""
    return piece[:1] in "<[" and len(piece) >= _MIN_MISSPELT_LENGTH


@lru_cache(maxsize=4096)
def tag_like_pieces(*markers: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(is_tag_like, pieces(*markers))))


@lru_cache(maxsize=1024)
def near_start(*markers: str, at_letters: bool = False) -> str:
    """Return a regular expression for where a marker, or a tag in it, may begin with a slip.

    Like `markers.start_pattern`, it also matches a beginning that the end of the text cuts short.
    A slip that brings a letter to the front counts only with `at_letters`, since it holds up words.
    """
    beginnings = set()
    for marker in markers:
        fixed_start = PLACEHOLDER.split(marker)[0].strip()
        for text in filter(None, (fixed_start, *tag_like_pieces(marker))):
            for beginning in _beginnings_with_a_slip(text.split()[0]):
                if at_letters or beginning[0] == text[0] or not beginning[0].isalnum():
                    beginnings.add(beginning)
    return _any_whole_or_cut(beginnings) or MATCHES_NOTHING


def accept_near(cursor: Cursor, piece: str) -> Reading[bool]:
    """Consume a piece if it is next, even if it is misspelt."""
    start = _start_with_a_slip(piece)
    if cursor.position < len(cursor.text) and not start.match(cursor.text, cursor.position):
        return False
    if (yield from cursor.accept_literal(piece)):
        return True
    if len(piece) < _MIN_MISSPELT_LENGTH:
        return False
    for length in range(1, _START_LENGTH + 2):  # Wait only for as long as it may still be one.
        if not start.match((yield from cursor.peek(length))):
            return False
    window_length = len(piece) + _MAX_SIBLING_EXCESS
    had_hit_end = cursor.hit_end
    window = yield from cursor.peek(window_length)
    if cursor.cut and len(window) < window_length:
        return False  # What a limit cut short is not a slip.
    cursor.hit_end = had_hit_end
    length = _misspelt_length(window, piece) or _sibling_length(window, piece)
    cursor.position += length
    return bool(length)


def accept_piece(cursor: Cursor, *markers: str) -> Reading[str]:
    """Consume whitespace and any one piece of the markers. Return that piece, or else ""."""
    before = cursor.tell()
    if (yield from cursor.skip_space()):
        long_pieces, short_pieces, placeholders = _pieces_by_kind(markers)
        for piece in long_pieces:
            if (yield from cursor.accept_literal(piece)):
                if is_tag_like(piece) and piece[-1].isalpha():
                    yield from _accept_doubled_letter(cursor, piece[-1])
                return piece
        for piece in (*long_pieces, *short_pieces):
            if (yield from accept_near(cursor, piece)):
                return piece
        for placeholder in placeholders:
            # Any word could stand for it, so it counts only before a tag or an object.
            if (yield from cursor.accept(placeholder)) and (
                (yield from sees_tag(cursor, *markers)) or (yield from cursor.sees('{"'))
            ):
                return placeholder
            cursor.seek(before)
    cursor.seek(before)
    return ""


def sees_tag(cursor: Cursor, *markers: str) -> Reading[bool]:
    """Return whether a tag-like piece of the markers is next, even a misspelt one."""
    before = cursor.tell()
    found = False
    if (yield from cursor.skip_space()):
        for piece in tag_like_pieces(*markers):
            found = found or (yield from accept_near(cursor, piece))
    cursor.seek(before)
    return found


def accept_in_order(cursor: Cursor, marker: str) -> Reading[list[str]]:
    """Consume what is there of a marker that a value may follow, and return the pieces found.

    So that it takes no character of the value, the pieces must be in their order, and only a tag
    or a piece that is not the last may be doubled.
    """
    found: list[str] = []
    marker_pieces = pieces(marker)
    for index, piece in enumerate(marker_pieces):
        is_last = index == len(marker_pieces) - 1
        may_be_doubled = is_tag_like(piece) or not is_last
        for _ in range(2 if may_be_doubled else 1):
            before = cursor.tell()
            yield from cursor.skip_space()
            if not (yield from accept_near(cursor, piece)):
                cursor.seek(before)
                break
            found.append(piece)
            if is_tag_like(piece) and not is_last:
                yield from cursor.accept_literal(piece[-1])
    return found


def _accept_doubled_letter(cursor: Cursor, letter: str) -> Reading[None]:
    """Consume the second `m` of `<paramm name`, but not the first letter of a key."""
    for separator in " =":
        if (yield from cursor.accept_literal(letter + separator)):
            return


@lru_cache(maxsize=1024)
def _pieces_by_kind(markers: tuple[str, ...]) -> tuple[list[str], list[str], list[str]]:
    """Return the pieces that can be misspelt, the shorter ones, and the placeholders."""
    tag_ends = [piece[-1] for piece in pieces(*markers) if TAG.fullmatch(piece)]  # If doubled.
    distinct = sorted(dict.fromkeys((*pieces(*markers), *tag_ends)), key=len, reverse=True)
    fixed = [piece for piece in distinct if piece not in PLACEHOLDER_ENDS]
    return (
        [piece for piece in fixed if len(piece) >= _MIN_MISSPELT_LENGTH],
        [piece for piece in fixed if len(piece) < _MIN_MISSPELT_LENGTH],
        [piece for piece in distinct if piece in PLACEHOLDER_ENDS],
    )


@lru_cache(maxsize=4096)
def _start_with_a_slip(piece: str) -> re.Pattern[str]:
    return re.compile(_any_whole_or_cut(_beginnings_with_a_slip(piece[: _START_LENGTH + 1])))


def _beginnings_with_a_slip(text: str) -> set[str]:
    """Return how the text begins, as it should and with each slip of one character."""
    beginnings = {text[:_START_LENGTH]}
    if len(text) < _MIN_MISSPELT_LENGTH:
        return beginnings
    for index in range(min(_START_LENGTH, len(text))):
        before, character, after = text[:index], text[index], text[index + 1 :]
        slips = [before + after, before + after[:1] + character + after[1:]]
        if index:
            slips.append(before + _ANY_CHARACTER + character + after)
        if index and after:
            slips.append(before + _ANY_CHARACTER + after)
        beginnings.update(slip[:_START_LENGTH].rstrip(_ANY_CHARACTER) for slip in slips)
    return beginnings


def _any_whole_or_cut(texts: set[str]) -> str:
    """Return a regular expression for any of the texts, or for a beginning of one at the end.

    It is built as a tree, since every token is searched with it and there are many texts.
    """
    branches = []
    for first in sorted({text[0] for text in texts}):
        rests = {text[1:] for text in texts if text[0] == first}
        branch = "." if first == _ANY_CHARACTER else re.escape(first)
        if "" not in rests:
            branch += rf"(?:\Z|{_any_whole_or_cut(rests)})"
        branches.append(branch)
    return "|".join(branches)


def _misspelt_length(text: str, piece: str) -> int:
    """Return the length of the piece at the start of the text, if it has one slip, or else 0.

    Its first and last characters can be lost, but not replaced: what stands there may be a value's.
    """
    same = common_prefix_length(text, piece)
    written, wanted = text[same:], piece[same:]
    is_inside = same > 0 and len(wanted) > 1
    if len(wanted) > 1 and written.startswith(wanted[1] + wanted[0] + wanted[2:]):
        return len(piece)
    if same > 0 and written[1:].startswith(wanted) and not written[0].isspace():
        return len(piece) + 1
    if is_inside and written[1:].startswith(wanted[1:]):
        return len(piece)
    return len(piece) - 1 if written.startswith(wanted[1:]) else 0


def _sibling_length(text: str, piece: str) -> int:
    """Return the length of a tag that is much like the piece, as `</param>` is, or else 0."""
    tag = TAG.match(text)
    if not (tag and TAG.fullmatch(piece)) or ("/" in tag[0]) != ("/" in piece):
        return 0
    same_start = common_prefix_length(tag[0], piece)
    same_end = common_prefix_length(tag[0][same_start:][::-1], piece[same_start:][::-1])
    likeness = (same_start + same_end) / max(len(tag[0]), len(piece))
    return len(tag[0]) if likeness >= _SIBLING_LIKENESS else 0
