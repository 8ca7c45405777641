"""Decoding only what is new in the body of an agent's turn, which repeats the last one's messages.

The messages that are known are cut out of the body, and a mark takes their place. If the mark then
turns up as the first message of what is left, the cut was made in the right array. If anything at
all goes wrong, the body is decoded whole, so errors are the same as without this.
"""

import re
import secrets
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec import Raw, json
from msgspec.structs import replace

from callgate_router.apis.body import MAX_MESSAGES, check_value_count, decode
from callgate_router.core.errors import RequestError
from callgate_router.core.sized_cache import SizedCache

# A smaller body is decoded at once. A larger one has images, and would push out many others.
_CACHED_SIZES = range(2**15, 2**22)
_MARK = json.encode({"role": "user", "content": secrets.token_hex(16)})
_MARKED_START = b"[" + _MARK + b","
# Clients change their last messages afterwards, as Claude Code does when it moves `cache_control`.
_UNSETTLED_MESSAGES = 3
# Known messages are found by the bytes before the last multiple of `_STRIDE` in their text.
_STRIDE = 2**13
_KEY_BYTES = 1024
_MAX_STRIDES_BACK = 32
# What decoded JSON takes at most: for a byte of its text, and for each value.
_BYTES_PER_BYTE = 3
_BYTES_PER_WIDE_BYTE = 5  # One emoji makes Python widen its whole string.
_BYTES_PER_VALUE = 150
_EMOJI_BEGINNINGS = (b"\\ud8", b"\\uD8", b"\xf0")

_decode_fields = json.Decoder(dict[str, Raw]).decode
_decode_items = json.Decoder(list[Raw]).decode


class _Salted(Protocol):
    cache_salt: str | None


Body = TypeVar("Body", bound=_Salted)


class _Known(NamedTuple):
    """The first messages of an earlier body."""

    text: bytes = b"["  # From the array's bracket up to the first message that is not among them.
    messages: tuple[Any, ...] = ()
    decoded_bytes: int = 0
    cache_salt: str | None = None


class BodyCache:
    """The settled messages of each long conversation, by tenant. Any thread may use it."""

    def __init__(self, max_bytes: float) -> None:
        self._known = SizedCache[_Known](max_bytes)

    def decode(self, raw: bytes, kind: type[Body], field: str, tenant: str) -> Body:
        """Do what `body.decode` does. `field` is the name of the body's array of messages."""
        array = len(raw) in _CACHED_SIZES and re.search(rb'"%b"\s*:\s*\[' % field.encode(), raw)
        if array:
            check_value_count(raw, "The body")
            if body := self._decode_with_cut(raw, kind, field, (tenant, kind), array.end() - 1):
                return body
        return decode(raw, kind)

    def _decode_with_cut(
        self, raw: bytes, kind: type[Body], field: str, scope: object, start: int
    ) -> Body | None:
        known = self._find(scope, raw, start)
        short = b"".join((raw[:start], _MARKED_START, raw[start + len(known.text) :]))
        try:
            body: Any = decode(short, kind)
            array = bytes(_decode_fields(short).get(field, b""))
        except (RequestError, ValueError, RecursionError):
            return None
        if not array.startswith(_MARKED_START):
            return None
        if known.messages:
            self._known.discard(_key(scope, known.text, 0, len(known.text)))
        messages = [*known.messages, *getattr(body, field)[1:]]
        if known.messages and known.cache_salt != body.cache_salt:
            return None  # The time taken must not show what was sent with another salt.
        if len(messages) > MAX_MESSAGES:
            return None
        self._remember(scope, known, array, messages, body.cache_salt)
        whole: Body = replace(body, **{field: messages})
        return whole

    def _remember(
        self, scope: object, known: _Known, array: bytes, messages: list[Any], salt: str | None
    ) -> None:
        """`array` is the text that has the mark in place of what was `known`."""
        settled_text, unsettled_count = _settled_part(array)
        text = known.text + settled_text
        if len(text) >= _STRIDE:
            decoded_bytes = known.decoded_bytes + _decoded_bytes(settled_text)
            latest = _Known(text, tuple(messages[:-unsettled_count]), decoded_bytes, salt)
            self._known.put(_key(scope, text, 0, len(text)), latest, len(text) + decoded_bytes)

    def _find(self, scope: object, raw: bytes, start: int) -> _Known:
        for length in range(len(raw) - start, _STRIDE - 1, -_STRIDE)[:_MAX_STRIDES_BACK]:
            known = self._known.get(_key(scope, raw, start, length))
            if known and raw.startswith(known.text, start):
                return known
        return _Known()


def _key(scope: object, data: bytes, start: int, length: int) -> tuple[object, int, int]:
    """The key of the array whose text has this place in `data`. It only finds a candidate."""
    end = start + length - length % _STRIDE
    return scope, length // _STRIDE, hash(data[end - _KEY_BYTES : end])


def _settled_part(marked_array: bytes) -> tuple[bytes, int]:
    """Return the text between the mark and the unsettled messages, and how many those are."""
    unsettled = _decode_items(marked_array)[1:][-_UNSETTLED_MESSAGES:]
    end = len(marked_array)
    for message in reversed(unsettled):
        end = marked_array.rindex(message, 0, end)
    return marked_array[len(_MARKED_START) : end], len(unsettled)


def _decoded_bytes(text: bytes) -> int:
    is_wide = any(each in text for each in _EMOJI_BEGINNINGS)
    per_byte = _BYTES_PER_WIDE_BYTE if is_wide else _BYTES_PER_BYTE
    values = sum(map(text.count, (b",", b"[", b"{")))
    return per_byte * len(text) + _BYTES_PER_VALUE * values
