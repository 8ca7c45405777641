"""Markers are the fixed texts of a format. They are matched atom by atom, ignoring whitespace between atoms."""

import re
from functools import lru_cache

_TAG = r"<[^<>\s]+>|\[[A-Z_/]{2,}\]"
_ATOM = re.compile(rf"{_TAG}|[\[\]{{}},:]|<?[^\s<\[\]{{}},:]+|<")


@lru_cache(maxsize=4096)
def atoms(marker: str) -> tuple[str, ...]:
    """Cut a marker into tags, JSON punctuation and the words between them."""
    return tuple(_ATOM.findall(marker))


def is_distinctive(marker: str) -> bool:
    """Whether the marker says that a call is meant. Punctuation alone also occurs in prose."""
    return any(character.isalnum() for character in marker)


@lru_cache(maxsize=1024)
def finder(markers: tuple[str, ...]) -> re.Pattern[str]:
    """A pattern for the places where one of the markers may begin, even if the text ends inside it."""
    firsts = sorted({atoms(marker)[0] for marker in markers if atoms(marker)})
    return re.compile("|".join(map(whole_or_cut, firsts)) or "(?!)")


def whole_or_cut(literal: str) -> str:
    """A regular expression for the literal, or for a beginning of it that ends the text."""
    return re.escape(literal[0]) + "".join(rf"(?:{re.escape(character)}|\Z)" for character in literal[1:])
