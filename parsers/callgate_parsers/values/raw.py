"""Values that are written as bare text, and take their type from the schema."""

import re

from callgate_parsers.cursor import Write
from callgate_parsers.values.json_literals import JSON_WORD, as_json, escape
from callgate_parsers.values.python_literals import PYTHON
from callgate_parsers.values.schema import Kinds

_LONGEST_SCALAR = 256
_NUMBER_START = re.compile(r"[+-]?[0-9]*\.?[0-9]*([eE][+-]?[0-9]*)?\s*")
_LOOSE_INTEGER = re.compile(r"([+-]?[0-9]+)(\.0*)?")
_CONTAINERS = {"[": "array", "(": "array", "{": "object"}
_WORDS = {"true": "boolean", "false": "boolean", "null": "null", "none": "null"}


def cast(text: str, kinds: Kinds, python: bool = True) -> str | None:
    """The JSON for a text that spells a value of one of the kinds, other than a string.

    Where a string would do too, only the exact spelling counts: JSON's, and with `python`, Python's as well.
    """
    word = text.strip()
    loose = "string" not in kinds
    if word[:1] in _CONTAINERS:
        return (as_json(word) or as_json(word, PYTHON)) if _CONTAINERS[word[0]] in kinds else None
    if len(text) > _LONGEST_SCALAR or not (loose or word == text):
        return None
    if _WORDS.get(word.lower()) in kinds:
        spelled = PYTHON.spell(word.capitalize()).lower() if loose else PYTHON.spell(word) if python else word
        return spelled if JSON_WORD.fullmatch(spelled) else None
    if word.lower() in _WORDS or not _NUMBER_START.fullmatch(word):
        return None
    if "number" in kinds and JSON_WORD.fullmatch(word):
        return word
    if "integer" in kinds and (whole := _LOOSE_INTEGER.fullmatch(word)) and (loose or str(int(whole[1])) == word):
        return str(int(whole[1]))
    return as_json(word, PYTHON) if loose and "number" in kinds else None


class RawValue:
    """One value as it arrives. It is held only for as long as it may still be something other than a string."""

    def __init__(self, kinds: Kinds, write: Write, python: bool) -> None:
        self._kinds = kinds
        self._write = write
        self._python = python
        self._held: list[str] | None = []
        self._container = False

    def add(self, text: str) -> None:
        if self._held is None:
            self._write(escape(text))
            return
        self._held.append(text)
        if not (self._container or self._is_open(held := "".join(self._held))):
            self._held = None
            self._write('"' + escape(held))

    def end(self) -> None:
        if self._held is None:
            self._write('"')
            return
        text = "".join(self._held)
        self._write(cast(text, self._kinds, self._python) or f'"{escape(text)}"')

    def abandon(self) -> None:
        """The value has no end. What there is of it is passed on as it stands."""
        self._write("".join(self._held or ()))

    def _is_open(self, text: str) -> bool:
        start = text[:_LONGEST_SCALAR].lstrip()
        self._container = _CONTAINERS.get(start[:1]) in self._kinds
        if self._container or len(text) > _LONGEST_SCALAR:
            return self._container
        if not start:
            return self._kinds != {"string"}
        if not self._kinds.isdisjoint(("integer", "number")) and _NUMBER_START.fullmatch(start):
            return True
        return any(kind in self._kinds and word.startswith(start.rstrip().lower()) for word, kind in _WORDS.items())
