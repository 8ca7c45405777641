"""Measuring JSON before it is decoded.

Decoding holds the GIL, and so every stream, for a time that grows with the number of values. Its
memory grows with that number too: the three bytes `{},` become an object of 64.
"""

from collections.abc import Iterator

MAX_VALUES = 2**20 + 2**16  # Enough for a million token ids.
MAX_OBJECTS = 250_000  # Objects, arrays and strings, which cost far more than numbers.
MAX_LONG_NUMBER_DIGITS = 200_000  # The time for one integer grows with the square of its length.
LIMITS = (
    f"{MAX_VALUES} values, or more than {MAX_OBJECTS} objects, arrays and strings, "
    f"or more than {MAX_LONG_NUMBER_DIGITS} digits in very long numbers"
)
# One emoji makes Python widen its whole string to four bytes for each character.
MAX_NON_ASCII_BYTES = 12 * 2**20

_CHUNK_BYTES = 2**16  # Other threads can run between two chunks.
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 20


def has_too_many_values(text: bytes) -> bool:
    """Whether a JSON text has more than the `LIMITS`. It need not be valid."""
    if len(text) < 2 * MAX_OBJECTS:
        return False
    commas = brackets = quotes = long_numbers = 0
    for chunk in _chunks_without_escaped_quotes(text):
        between_quotes = chunk.split(b'"')
        outside_strings = b"".join(between_quotes[quotes % 2 :: 2])
        quotes += len(between_quotes) - 1
        commas += outside_strings.count(b",")
        brackets += outside_strings.count(b"[") + outside_strings.count(b"{")
        long_numbers += outside_strings.translate(_DIGITS_TO_ZEROS).count(_LONG_NUMBER)
        if long_numbers * len(_LONG_NUMBER) > MAX_LONG_NUMBER_DIGITS:
            return True
        if commas >= MAX_VALUES or brackets + quotes // 2 > MAX_OBJECTS:
            return True
    return False


def has_too_much_non_ascii(text: bytes) -> bool:
    """Whether the strings that are not pure ASCII are too long in all, to the nearest chunks."""
    if len(text) <= MAX_NON_ASCII_BYTES:
        return False
    total = 0
    # A string may span many chunks. Its bytes are counted once any of them is not ASCII.
    uncounted_bytes = 0
    is_ascii = True
    for chunk in _chunks_without_escaped_quotes(text):
        first_string, quote, rest = chunk.partition(b'"')
        uncounted_bytes += len(first_string)
        is_ascii = is_ascii and _is_ascii(first_string)
        if not is_ascii:
            total += uncounted_bytes
            uncounted_bytes = 0
        if quote:
            total += 0 if _is_ascii(rest) else len(rest)
            uncounted_bytes = 0
            is_ascii = _is_ascii(rest.rpartition(b'"')[2])
    return total > MAX_NON_ASCII_BYTES


def _is_ascii(json_text: bytes) -> bool:
    return json_text.isascii() and b"\\u" not in json_text


def _chunks_without_escaped_quotes(text: bytes) -> Iterator[bytes]:
    open_escape = b""
    for start in range(0, len(text), _CHUNK_BYTES):
        chunk = open_escape + text[start : start + _CHUNK_BYTES]
        chunk = chunk.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        open_escape = b"\\" if chunk.endswith(b"\\") else b""
        yield chunk
