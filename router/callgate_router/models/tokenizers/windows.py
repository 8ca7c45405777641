"""Encoding and decoding long texts one window at a time.

A tokenizer can need 200 bytes of memory for each byte of its text, and cannot be interrupted. In
windows, its memory is bounded, and it can stop as soon as a prompt is known not to fit.

Each window begins with a little of the one before, whose result is then dropped. So a tokenizer
that treats the start of a text specially gives the same result as for the whole.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice
from typing import NamedTuple

from callgate_router.core.context import context_overflow
from callgate_router.core.ids import Ids, pack_ids

EncodeBatch = Callable[[list[str]], list[list[int]]]

WINDOW_CHARACTERS = 2**16
_OVERLAP_CHARACTERS = 256
_MAX_TRIED_CUTS = 128
_END_OF_WORD = re.compile(r"(?<=\w)\W")
_WINDOW_TOKENS = 2**12
_OVERLAP_TOKENS = 8


class _Cut(NamedTuple):
    """Where a window's own text begins, and where its overlap with the one before does."""

    overlap_start: int
    place: int


class PromptTooLong(Exception):
    """A prompt was given up before all of it was encoded."""

    def __init__(self, size: str, tokens: int) -> None:
        self.size = size  # In words, such as "at least 70000 tokens".
        self.tokens = tokens  # An estimate.


@contextmanager
def as_context_overflow(context_length: int, param: str) -> Iterator[None]:
    """Turn `PromptTooLong` into the error for a client, which blames the field `param`."""
    try:
        yield
    except PromptTooLong as error:
        raise context_overflow(error.size, (error.tokens, context_length), param) from None


def encode_within(texts: list[str], encode: EncodeBatch, max_tokens: int) -> list[Ids]:
    """Return the ids of each text, or raise `PromptTooLong` once they are over `max_tokens`."""
    encoded = [pack_ids([]) for _ in texts]
    tokens = 0
    for index, ids in _encode_in_steps(texts, encode):
        encoded[index].fromlist(ids)
        tokens += len(ids)
        if tokens > max_tokens:
            raise PromptTooLong(f"at least {tokens} tokens", tokens)
    return encoded


def decode_in_windows(ids: Sequence[int], decode: Callable[[Sequence[int]], str]) -> Iterator[str]:
    """Yield the text of the ids in pieces."""
    start = 0
    while start < len(ids):
        end = _end_of_character(ids, start + _WINDOW_TOKENS, decode)
        overlap_start = max(0, start - _OVERLAP_TOKENS)
        overlap_start = min(start, _end_of_character(ids, overlap_start, decode))
        overlap = decode(ids[overlap_start:start])
        yield decode(ids[overlap_start:end])[len(overlap) :]
        start = end


def _encode_in_steps(texts: list[str], encode: EncodeBatch) -> Iterator[tuple[int, list[int]]]:
    """Yield ids with the index of their text. Short texts share one call of `encode`."""
    batch: dict[int, str] = {}
    batch_size = 0
    for index, text in enumerate(texts):
        if len(text) > WINDOW_CHARACTERS:
            yield from ((index, ids) for ids in _encode_in_windows(text, encode))
        else:
            batch[index] = text
            batch_size += len(text)
        if batch and (batch_size >= WINDOW_CHARACTERS or index == len(texts) - 1):
            yield from zip(batch, encode(list(batch.values())), strict=True)
            batch = {}
            batch_size = 0


def _encode_in_windows(text: str, encode: EncodeBatch) -> Iterator[list[int]]:
    cut = _Cut(0, 0)
    while cut.place < len(text):
        next_cut = _find_cut(text, cut.place + WINDOW_CHARACTERS // 2, encode)
        overlap = text[cut.overlap_start : cut.place]
        overlap_ids, ids = encode([overlap, text[cut.overlap_start : next_cut.place]])
        yield ids[len(overlap_ids) :]
        cut = next_cut


def _find_cut(text: str, earliest: int, encode: EncodeBatch) -> _Cut:
    """Return a place between two tokens, where the later text does not change the earlier ids.

    That is nearly always the end of the next word. Within a word of over 32,000 characters, the ids
    still spell the same text, but may be split differently than in one piece.
    """
    latest = earliest + WINDOW_CHARACTERS // 2
    if latest >= len(text):
        return _Cut(len(text), len(text))
    word_ends = (match.start() for match in _END_OF_WORD.finditer(text, earliest, latest))
    between_words = (_Cut(end - _OVERLAP_CHARACTERS, end) for end in word_ends)
    within_a_word = (_Cut(earliest - _OVERLAP_CHARACTERS, place) for place in count(earliest))
    for cuts in (between_words, within_a_word):
        for start, place in islice(cuts, _MAX_TRIED_CUTS):
            before, across = encode([text[start:place], text[start : place + _OVERLAP_CHARACTERS]])
            if across[: len(before)] == before:
                return _Cut(start, place)
    raise PromptTooLong("a word that is too long to tokenize", len(text))


def _end_of_character(
    ids: Sequence[int], earliest: int, decode: Callable[[Sequence[int]], str]
) -> int:
    """Return the first place from `earliest` that does not split the bytes of a character."""
    for cut in range(earliest, min(earliest + _OVERLAP_TOKENS, len(ids))):
        if not decode(ids[cut : cut + 4]).startswith("\ufffd"):
            return cut
    return min(earliest, len(ids))
