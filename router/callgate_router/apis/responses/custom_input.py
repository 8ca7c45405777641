"""Extracts a custom tool's raw input from the JSON arguments in which the model writes it.

A client's custom tool takes plain text, but the model sees it as a function with one string
parameter, and so writes `{"input": "..."}`.
"""

import json
import re

from callgate_router.apis.responses.tool_mapping import CUSTOM_INPUT_PARAMETER

_EXPECTED_PREFIX = f'{{"{CUSTOM_INPUT_PARAMETER}":"'
_HIGH_SURROGATE = "[dD][89abAB]"  # How the four digits of a surrogate pair's first half begin.
# Matches as much of the inside of a JSON string as can be decoded without waiting for more.
_DECODABLE = re.compile(
    rf"""(?:
        [^"\\]                            # A plain character.
      | \\[^u]                            # A short escape.
      | \\u{_HIGH_SURROGATE}..            # The first half of a surrogate pair,
        (?: \\u.... | (?=[^\\]|\\[^u]) )  # with its second half, or once it plainly has none.
      | \\u(?!{_HIGH_SURROGATE})....      # Any other Unicode escape.
    )*""",
    re.VERBOSE | re.DOTALL,
)


class CustomInputDecoder:
    """Decodes one call's raw input as the pieces of its arguments arrive.

    If the arguments begin with the expected parameter, `feed` streams the input. Otherwise `feed`
    returns nothing, and `finish` works the input out from the complete arguments.
    """

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._unseen_prefix = _EXPECTED_PREFIX
        self._undecoded = ""  # The start of an escape whose end has not arrived yet.
        self._streaming = True  # False once the string has ended, or the arguments look wrong.

    def feed(self, piece: str) -> str:
        """Take the next piece of the arguments, and return the input that it completes."""
        self._pieces.append(piece)
        while piece and self._unseen_prefix and self._streaming:
            if piece[0] == self._unseen_prefix[0]:
                self._unseen_prefix = self._unseen_prefix[1:]
            elif not piece[0].isspace():
                self._streaming = False
            piece = piece[1:]
        if not self._streaming:
            return ""

        text = self._undecoded + piece
        decodable = _DECODABLE.match(text)
        assert decodable  # The pattern also matches an empty text.
        self._undecoded = text[decodable.end() :]
        if self._undecoded.startswith('"'):
            self._streaming = False
        try:
            return _replace_lone_surrogates(json.loads(f'"{decodable[0]}"', strict=False))
        except ValueError:
            self._streaming = False
            return ""

    def finish(self) -> str:
        """Return the input if `feed` could not stream it. The arguments must be complete.

        The input is the expected parameter's value, or else the value of the only parameter. If
        there is no such value, or it is not a string, the input is the arguments' own text.
        """
        if not self._unseen_prefix:
            return ""
        text = "".join(self._pieces)
        try:
            arguments = json.loads(text)
        except (ValueError, RecursionError):
            return text
        if CUSTOM_INPUT_PARAMETER in arguments:
            candidates = [arguments[CUSTOM_INPUT_PARAMETER]]
        else:
            candidates = list(arguments.values())
        if len(candidates) == 1 and isinstance(candidates[0], str):
            return _replace_lone_surrogates(candidates[0])
        return text


def _replace_lone_surrogates(text: str) -> str:
    """Replace half of a surrogate pair with "?", since JSON can spell one and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
