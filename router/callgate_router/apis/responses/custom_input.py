"""The raw input of a custom tool, out of the JSON arguments in which the model writes it."""

import json
import re

from callgate_router.apis.responses.toolbox import INPUT

_OPENING = f'{{"{INPUT}":"'
_HIGH = "[dD][89abAB]"  # The first half of a surrogate pair, which waits for what follows it.
_WHOLE = re.compile(rf'(?s:[^"\\]|\\[^u]|\\u{_HIGH}..(?:\\u....|(?=[^\\]|\\[^u]))|\\u(?!{_HIGH})....)*')


class CustomInput:
    """It streams if the model begins with the right parameter. Anything else is settled at the end."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._opening = _OPENING  # What is still to come of it.
        self._held = ""  # An escape that is not whole yet.
        self._streams = True

    def add(self, piece: str) -> str:
        self._pieces.append(piece)
        while piece and self._opening and self._streams:
            if piece[0] == self._opening[0]:
                self._opening = self._opening[1:]
            else:
                self._streams = piece[0].isspace()
            piece = piece[1:]
        if not self._streams or not (found := _WHOLE.match(text := self._held + piece)):
            return ""
        self._held = text[found.end() :]
        self._streams = not self._held.startswith('"')
        try:
            return _printable(json.loads(f'"{found[0]}"', strict=False))
        except ValueError:
            self._streams = False
            return ""

    def rest(self) -> str:
        """Of whole arguments that did not stream: the input, or else their one text, or else themselves."""
        if not self._opening:
            return ""
        text = "".join(self._pieces)
        try:
            values = json.loads(text)
        except (ValueError, RecursionError):
            return text
        texts = [values[INPUT]] if INPUT in values else list(values.values())
        return _printable(texts[0]) if len(texts) == 1 and isinstance(texts[0], str) else text


def _printable(text: str) -> str:
    """JSON can spell half of a surrogate pair, and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
