"""The search for stop strings, against the plainest statement of what it should do."""

import random

from callgate_router.replies.stop_strings import StopScanner, StopStrings


def expected(text, stops, include):
    """The text that a client may have by now, and the stop string that was found."""
    for end in range(len(text) + 1):
        if found := [stop for stop in stops if text[:end].endswith(stop)]:
            stop = max(found, key=len)
            return text[: end if include else end - len(stop)], stop
    starts = range(len(text) + 1)
    held_from = min(start for start in starts for stop in stops if stop.startswith(text[start:]))
    return text[:held_from], None


def test_text_is_released_as_soon_as_it_is_safe_however_it_is_split():
    rng = random.Random(0)

    def word(most):
        return "".join(rng.choices("ab東東🌧", k=rng.randint(1, most)))

    for _ in range(3000):
        stops = tuple(word(5) for _ in range(rng.randint(1, 4)))
        include = rng.random() < 0.5
        scanner = StopScanner(StopStrings(stops, include))
        written = released = ""
        while not scanner.found and len(written) < 30:
            piece = word(4)
            written += piece
            released += scanner.add(piece)
            assert (released, scanner.found) == expected(written, stops, include), (written, stops)


def test_a_long_near_miss_is_released_over_several_pieces_and_nothing_is_lost():
    scanner = StopScanner(StopStrings(("東" * 300 + "!",), include=False))
    pieces = ["東"] * 300 + ["a"] * 100 + ["東"] * 300 + ["!"]
    released = [scanner.add(piece) for piece in pieces]
    assert "".join(released) == "東" * 300 + "a" * 100
    assert max(map(len, released)) < 50
