"""Printing tables, and text that came from clients."""

import re
from collections.abc import Sequence

# Control characters but for tab and newline, and those that reverse the direction of text.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Spell out the characters that a terminal would take for commands."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[harmless(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
