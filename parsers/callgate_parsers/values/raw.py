"""Raw values, which are written as bare text and take their type from the tool's schema.

In `<parameter=days>3</parameter>`, nothing shows whether the value is `3` or `"3"`. The text is
cast to a type that the schema allows, and stays a string if it spells none of them.
"""

import re
from json.encoder import encode_basestring

from callgate_parsers.core.cursor import Write
from callgate_parsers.core.schema import JsonTypes
from callgate_parsers.values.json_literals import JSON_WORD, as_json
from callgate_parsers.values.python_literals import PYTHON
from callgate_parsers.values.strings import escape

_MAX_SCALAR_LENGTH = 256  # A longer text is never a number or a constant.
_NUMBER_OR_PREFIX = re.compile(r"[+-]?[0-9]*\.?[0-9]*([eE][+-]?[0-9]*)?\s*")
_LENIENT_INTEGER = re.compile(r"([+-]?[0-9]+)(\.0*)?")
TYPE_OF_BRACKET = {"[": "array", "(": "array", "{": "object"}
_TYPE_OF_CONSTANT = {"true": "boolean", "false": "boolean", "null": "null", "none": "null"}
_ONLY_STRING = frozenset({"string"})


def cast(text: str, types: JsonTypes, python: bool = True) -> str | None:
    """Return the JSON for a text that spells one of the types other than a string, or else None.

    If the schema allows no string, the spelling of a scalar is read leniently: ` 007 ` is 7, and
    `TRUE` is true. If it does allow one, those are strings, and only the exact spelling counts.
    That is JSON's, and with `python` also `True`, `False` and `None`.
    """
    word = text.strip()
    if word[:1] in TYPE_OF_BRACKET:
        if TYPE_OF_BRACKET[word[0]] not in types:
            return None
        return as_json(word) or as_json(word, PYTHON)
    lenient = "string" not in types
    if len(text) > _MAX_SCALAR_LENGTH or (word != text and not lenient):
        return None
    constant_type = _TYPE_OF_CONSTANT.get(word.lower())
    if constant_type is None:
        return _cast_number(word, types, lenient)
    if constant_type in types:
        return _cast_constant(word, lenient, python)
    return None


def _cast_constant(word: str, lenient: bool, python: bool) -> str | None:
    if lenient:
        word = PYTHON.json_spelling(word.capitalize()).lower()
    elif python:
        word = PYTHON.json_spelling(word)
    return word if JSON_WORD.fullmatch(word) else None


def _cast_number(word: str, types: JsonTypes, lenient: bool) -> str | None:
    if not _NUMBER_OR_PREFIX.fullmatch(word):
        return None
    if "number" in types and JSON_WORD.fullmatch(word):
        return word
    found = _LENIENT_INTEGER.fullmatch(word)
    if found and "integer" in types:
        integer = str(int(found[1]))
        if lenient or integer == word:
            return integer
    if lenient and "number" in types:
        return as_json(word, PYTHON)
    return None


class RawValue:
    """Turns one raw value into JSON as its text arrives.

    The text is held for as long as it may still be something other than a string, because the
    first thing to send is the opening quote or its absence. Most strings show themselves within a
    character or two, and stream from then on. An array or an object is held to its end, since it
    becomes a string if it turns out not to parse.
    """

    def __init__(self, types: JsonTypes, write: Write, python: bool) -> None:
        self._types = types
        self._write = write
        self._python = python
        self._held: list[str] | None = []  # None once the value is streaming as a string.
        self._is_container = False

    def add(self, text: str) -> None:
        """Take the next piece of the value's text."""
        if self._held is None:
            self._write(encode_basestring(text)[1:-1])  # For speed, this is `escape` inlined.
            return
        self._held.append(text)
        if self._is_container:
            return  # Joining the pieces every time would be quadratic.
        held = "".join(self._held)
        start = held[:_MAX_SCALAR_LENGTH].lstrip()
        if TYPE_OF_BRACKET.get(start[:1]) in self._types:
            self._is_container = True
        elif len(held) > _MAX_SCALAR_LENGTH or not self._may_be_other_than_string(start):
            self._held = None
            self._write('"' + escape(held))

    def end(self) -> None:
        """Finish the value, whose end marker has been read."""
        if self._held is None:
            self._write('"')
            return
        text = "".join(self._held)
        self._write(cast(text, self._types, self._python) or f'"{escape(text)}"')

    def _may_be_other_than_string(self, start: str) -> bool:
        """Return whether a value that begins so, with no bracket, may have another allowed type."""
        if not start:
            return self._types != _ONLY_STRING
        allows_numbers = "integer" in self._types or "number" in self._types
        if allows_numbers and _NUMBER_OR_PREFIX.fullmatch(start):
            return True
        return any(
            json_type in self._types and constant.startswith(start.rstrip().lower())
            for constant, json_type in _TYPE_OF_CONSTANT.items()
        )
