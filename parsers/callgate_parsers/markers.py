"""Markers are the fixed texts of a format. They are matched atom by atom, ignoring whitespace between atoms."""

import re
from functools import lru_cache

# What may vary inside a marker, each with the pattern for where it ends.
PLACEHOLDERS = {
    "{id}": re.compile(r"[^\w-]"),
    "{index}": re.compile(r"\D"),
    "{name}": re.compile(r"[^\w.-]"),
    "{key}": re.compile(r"[^\w.-]"),
}
PLACEHOLDER = re.compile(r"(\{(?:id|index|name|key)\})")
TAG = re.compile(r"<[^<>\s]+>|\[[A-Z_/][A-Z_/ ]*[A-Z]\]")
_ATOM = re.compile(rf"{TAG.pattern}|[\[\]{{}},:]|<?[^\s<\[\]{{}},:]+|<")
_PIECE = re.compile(rf"{TAG.pattern}|{PLACEHOLDER.pattern}|\w+|.", re.DOTALL)


@lru_cache(maxsize=4096)
def atoms(marker: str) -> tuple[str, ...]:
    """Cut a marker into placeholders, tags, JSON punctuation and the words between them."""
    parts = PLACEHOLDER.split(marker)
    return tuple(atom for part in parts for atom in ([part] if part in PLACEHOLDERS else _ATOM.findall(part)))


def fill(marker: str, **values: str) -> str:
    return PLACEHOLDER.sub(lambda found: values.get(found[0][1:-1], found[0]), marker)


def is_distinctive(marker: str) -> bool:
    """Whether the marker says that a call is meant. ASCII punctuation alone also occurs in prose."""
    return any(each.isalnum() or not each.isascii() for each in PLACEHOLDER.sub("", marker))


def through_first_tag(marker: str) -> str:
    return marker[: tag.end()] if (tag := TAG.search(marker)) else marker


def leading_space(marker: str) -> str:
    return marker[: len(marker) - len(marker.lstrip())]


def trailing_space(marker: str) -> str:
    return marker[len(marker.rstrip()) :]


def pieces(text: str) -> list[str]:
    """The units in which texts are compared: tags, placeholders, words and single characters."""
    return [found[0] for found in _PIECE.finditer(text)]


def common_start(first: str, second: str) -> str:
    return "".join(_shared(pieces(first), pieces(second)))


def common_end(first: str, second: str) -> str:
    return "".join(_shared(pieces(first)[::-1], pieces(second)[::-1])[::-1])


def _shared(first: list[str], second: list[str]) -> list[str]:
    pairs = list(zip(first, second, strict=False))
    return first[: next((place for place, (one, other) in enumerate(pairs) if one != other), len(pairs))]


@lru_cache(maxsize=1024)
def finder(markers: tuple[str, ...]) -> re.Pattern[str]:
    """A pattern for the places where one of the markers may begin, even if the text ends inside it."""
    firsts = sorted({atoms(marker)[0] for marker in markers if atoms(marker)})
    return re.compile("|".join(map(whole_or_cut, firsts)) or "(?!)")


def whole_or_cut(literal: str) -> str:
    """A regular expression for the literal, or for a beginning of it that ends the text."""
    return re.escape(literal[0]) + "".join(rf"(?:{re.escape(character)}|\Z)" for character in literal[1:])
