"""Reading a reply in which every part begins with a header of fields, as gpt-oss writes it:

    <|start|>assistant<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"n": 3}

Models put the fields in any order, repeat some and leave others out. Only two matter. A recipient
makes the part a call. Otherwise the channel says whether it is reasoning or the answer.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from callgate_parsers.bodies.named_json import NamedJson
from callgate_parsers.core.cursor import Cursor, Reading
from callgate_parsers.core.events import Event, Reasoning, Text
from callgate_parsers.core.near_markers import accept_near, near_start, pieces, tag_like_pieces
from callgate_parsers.core.writers import ProseWriter
from callgate_parsers.streaming.single_call import SingleCallReader
from callgate_parsers.streaming.syntax import CallSyntax, Envelope, ReasoningSyntax

_WORD_END = re.compile(r"[^\w./-]")
_RECIPIENT = re.compile(r"(?P<field>\w+)=(?P<namespace>[\w.]*)\Z")
_MAX_FIELDS = 24


@dataclass(frozen=True)
class HeaderSyntax:
    """The fields of a header, as a format's markers show them."""

    call: CallSyntax  # That of a call's arguments, after its header.
    end: str  # The tag that ends a header.
    tags: tuple[str, ...]  # All tags, within headers and between parts.
    words: tuple[str, ...]  # The roles, channels and types that the markers name.
    role: str
    reasoning_channel: str
    answer_channel: str
    recipient_field: str  # As in `to`.
    namespace: str  # What comes before a tool's name in that field.


@lru_cache(maxsize=256)
def header_syntax(
    calls: tuple[CallSyntax, ...], reasoning: ReasoningSyntax | None, envelope: Envelope
) -> HeaderSyntax | None:
    """Return the syntax of headers, if reasoning, answers and calls all begin after one tag."""
    if not (envelope.lead and reasoning and calls and isinstance(calls[0].body, NamedJson)):
        return None
    infixes = [getattr(syntax.body, "infix", "") for syntax in calls]
    reasoning_pieces, answer_pieces = pieces(reasoning.start), pieces(envelope.answer_start)
    ends = {each[-1:] for each in (reasoning_pieces, answer_pieces, pieces(infixes[0]))}
    recipient = _RECIPIENT.search(calls[0].start)
    if len(ends) > 1 or not recipient or min(len(reasoning_pieces), len(answer_pieces)) < 3:
        return None
    markers = [reasoning.start, reasoning.end, envelope.answer_start, envelope.call_stop]
    markers += [*envelope.hidden, *infixes]
    tags = tag_like_pieces(*markers)
    return HeaderSyntax(
        call=CallSyntax(start=envelope.lead, body=NamedJson(), between=reasoning.end),
        end=reasoning_pieces[-1],
        tags=tags,
        words=tuple(dict.fromkeys(filter(str.isalpha, pieces(*markers)))),
        role=pieces(envelope.lead)[-1],
        reasoning_channel=reasoning_pieces[-2],
        answer_channel=answer_pieces[-2],
        recipient_field=recipient["field"],
        namespace=recipient["namespace"],
    )


@dataclass
class _Header:
    """What one header has said so far."""

    channel: str = ""
    recipient: str = ""
    ends_last_part: bool = False  # Whether the tag that ends a part came before it.
    has_slip: bool = False


class HeadedReply:
    """Reads a whole reply whose parts have headers."""

    def __init__(
        self, syntax: HeaderSyntax, cursor: Cursor, calls: SingleCallReader, events: list[Event]
    ) -> None:
        self._syntax = syntax
        self._cursor = cursor
        self._calls = calls
        self._events = events
        self._answer_writer = ProseWriter(Text, events)
        self._reasoning_writer = ProseWriter(Reasoning, events)

    def read(self, starts_in_reasoning: bool) -> Reading[None]:
        cursor = self._cursor
        stop = re.compile(near_start(*self._syntax.tags))
        writer = self._reasoning_writer if starts_in_reasoning else self._answer_writer
        # The prompt has begun the first header, so its fields need no tag before them.
        header = None if starts_in_reasoning else (yield from self._accept_header())
        while True:
            if header:
                writer = yield from self._begin_part(header)
            if not (yield from cursor.copy_until(stop, writer.write)):
                writer.close()
                return
            start = cursor.tell()
            header = yield from self._accept_header()
            if header and writer is self._reasoning_writer and not cursor.hit_end:
                says_something = header.ends_last_part or header.recipient or header.channel
                header = header if says_something else None  # Reasoning may mention a tag.
            if not header:
                cursor.seek(start)
                writer.write(cursor.take())

    def _begin_part(self, header: _Header) -> Reading[ProseWriter]:
        """Read the part's call, if it is one, and return the writer of the text that follows."""
        self._answer_writer.note_markup()
        self._reasoning_writer.note_markup()
        if header.recipient and self._calls.has_tools:
            name = header.recipient.removeprefix(self._syntax.namespace)
            was_read = yield from self._calls.read_arguments_of(
                name, self._syntax.call, self._events, name_markers=self._syntax.words
            )
            if was_read and header.has_slip:
                self._calls.note_slip_before_last_call()
            return self._answer_writer
        is_reasoning = header.channel == self._syntax.reasoning_channel
        return self._reasoning_writer if is_reasoning else self._answer_writer

    def _accept_header(self) -> Reading[_Header | None]:
        """Read a header with any tags before it, or consume nothing and return None."""
        cursor, syntax = self._cursor, self._syntax
        start = cursor.tell()
        header = _Header()
        last_tag = ""
        for _ in range(_MAX_FIELDS):
            before = cursor.tell()
            cursor.hit_end = False
            yield from cursor.skip_space()
            if tag := (yield from self._accept_tag(header)):
                last_tag = tag
                header.ends_last_part |= tag == syntax.call.between
                if tag == syntax.end:
                    header.has_slip |= yield from cursor.accept_literal(tag)
                    return header
            elif not (yield from self._accept_field(header, follows_tag=bool(last_tag))):
                if cursor.hit_limit and (last_tag or header.recipient):
                    cursor.skip_rest()  # Half a header is not part of the answer.
                    return _Header()
                cursor.seek(before)
                break
        if not (last_tag or header.recipient.startswith(syntax.namespace or "\0")):
            cursor.seek(start)
            return None
        header.has_slip = True
        return header

    def _accept_tag(self, header: _Header) -> Reading[str]:
        cursor = self._cursor
        for tag in self._syntax.tags:
            if (yield from cursor.accept_literal(tag)):
                return tag
        for tag in self._syntax.tags:
            if (yield from accept_near(cursor, tag)):
                header.has_slip = True
                return tag
        return ""

    def _accept_field(self, header: _Header, follows_tag: bool) -> Reading[bool]:
        """Read a recipient or a word. If this returns False, the caller must seek."""
        cursor, syntax = self._cursor, self._syntax
        start = cursor.tell()
        if (yield from cursor.accept_literal(syntax.recipient_field)):
            has_sign = yield from cursor.accept_any(("==", "="))
            recipient = yield from self._read_recipient()
            if recipient and (has_sign or recipient.startswith(syntax.namespace)):
                if recipient != syntax.role:
                    header.recipient = recipient
                return True
            cursor.seek(start)
        if follows_tag and syntax.namespace and (yield from cursor.sees(syntax.namespace)):
            recipient = yield from self._read_recipient()  # Its `to=` is missing.
            if (yield from cursor.sees_any((*syntax.tags, *syntax.words))):
                header.recipient, header.has_slip = recipient, True
                return True
            cursor.seek(start)
        # Only a tag before it shows that a misspelt word is not prose.
        accept_word = accept_near if follows_tag else Cursor.accept_literal
        for word in syntax.words:
            if (yield from accept_word(cursor, word)):
                if word in (syntax.reasoning_channel, syntax.answer_channel):
                    header.channel = word
                return True
        is_in_header = follows_tag or header.recipient
        if not (is_in_header and (yield from cursor.take_until(_WORD_END))):
            return False
        # Any other word is a field only if the header goes on after it.
        ends_part = yield from cursor.sees(syntax.call.between or "")
        return not ends_part and (yield from cursor.sees_any(syntax.tags))

    def _read_recipient(self) -> Reading[str]:
        yield from self._cursor.accept_any(('"', "'"))
        recipient = yield from self._cursor.take_until(_WORD_END)
        yield from self._cursor.accept_any(("'",))
        return recipient
