"""Stop strings in a text that arrives in pieces.

The text is searched as UTF-8, since bytes compare much faster than strings of mixed widths.
"""

from bisect import bisect_left

from ahocorasick_rs import BytesAhoCorasick, Implementation

from callgate_router.core.errors import too_large

MAX_STOP_BYTES = 80_000  # The automaton takes about 24 times as much memory.
# How many held bytes one piece may release. Each costs a search, for each of up to 128 choices.
_MAX_RELEASED_BYTES = 32
_UTF8_CONTINUATION = range(0x80, 0xC0)


class StopStrings:
    """A request's stop strings, prepared once for all of its choices."""

    def __init__(self, stops: tuple[str, ...], include: bool) -> None:
        self.include = include  # Whether a reply keeps the stop string that ends it.
        self.first_characters = frozenset(stop[0] for stop in stops)
        self._sorted = sorted({stop.encode() for stop in stops})
        if sum(map(len, self._sorted)) > MAX_STOP_BYTES:
            raise too_large(f"The stop strings are over {MAX_STOP_BYTES} bytes in all.", "stop")
        self._automaton = BytesAhoCorasick(
            self._sorted, implementation=Implementation.NoncontiguousNFA
        )

    def first_match(self, text: bytes) -> tuple[int, int] | None:
        """The start and end of the stop string that ends first, and of those the longest."""
        matches = self._automaton.find_matches_as_indexes(text)
        return matches[0][1:] if matches else None

    def partial_match_start(self, text: bytes, limit: int) -> int:
        """Where the longest suffix that begins a stop string starts, or else the text's end.

        The search stops at the first character from `limit` on. The next piece continues it.
        """
        stops = self._sorted
        for start in range(len(text)):
            if start >= limit and text[start] not in _UTF8_CONTINUATION:
                return start
            suffix = text[start:]
            # If any stop string begins with the suffix, then the next one in order does.
            index = bisect_left(stops, suffix)
            if index < len(stops) and stops[index].startswith(suffix):
                return start
        return len(text)


class StopScanner:
    """Finds the first stop string in one choice's text."""

    def __init__(self, stops: StopStrings) -> None:
        self.found: str | None = None
        self.held = ""  # The end of the text, while it may be the beginning of a stop string.
        self._stops = stops

    def add(self, piece: str) -> str:
        """Take the next piece, and return the text that is now known to precede any stop string."""
        stops = self._stops
        if not self.held and stops.first_characters.isdisjoint(piece):
            return piece
        new_text = piece.encode()
        text = self.held.encode() + new_text
        if match := stops.first_match(text):
            start, end = match
            self.found = text[start:end].decode()
            self.held = ""
            return text[: end if stops.include else start].decode()
        safe_length = stops.partial_match_start(text, limit=len(new_text) + _MAX_RELEASED_BYTES)
        self.held = text[safe_length:].decode()
        return text[:safe_length].decode()
