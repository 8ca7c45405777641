"""Stop strings in a text that arrives in pieces."""


class StopStrings:
    def __init__(self, stops: tuple[str, ...], include: bool) -> None:
        self.found: str | None = None
        self.held = ""  # The end of the text, while it may be the beginning of a stop string.
        self._stops = stops
        self._include = include

    def add(self, piece: str) -> str:
        """The text that is now known to come before any stop string."""
        text = self.held + piece
        matches = [(start + len(stop), start, stop) for stop in self._stops if (start := text.find(stop)) >= 0]
        if matches:
            end, start, self.found = min(matches)
            self.held = ""
            return text[: end if self._include else start]
        safe = min(_open_start(text, stop) for stop in self._stops)
        self.held = text[safe:]
        return text[:safe]


def _open_start(text: str, stop: str) -> int:
    """Where the longest end of the text that begins `stop` starts."""
    start = text.find(stop[0], max(0, len(text) - len(stop)))
    while start >= 0 and not stop.startswith(text[start:]):
        start = text.find(stop[0], start + 1)
    return start if start >= 0 else len(text)
