"""Comparing two texts to find the markers that they share.

Texts are compared in *lexemes*, not in characters. By characters, `</call>` and `</calls>` would
share `</call`, which is not a marker.
"""

import re
from collections.abc import Sequence

from callgate_parsers.core.markers import PLACEHOLDER, TAG

_LEXEME = re.compile(rf"{TAG.pattern}|{PLACEHOLDER.pattern}|\w+|.", re.DOTALL)


def lexemes(text: str) -> list[str]:
    """Cut a text into tags, placeholders, words and single characters. Nothing is dropped."""
    return [found[0] for found in _LEXEME.finditer(text)]


def common_prefix(first: str, second: str) -> str:
    parts = lexemes(first)
    length = common_prefix_length(parts, lexemes(second))
    return "".join(parts[:length])


def common_suffix(first: str, second: str) -> str:
    parts = lexemes(first)
    length = common_prefix_length(parts[::-1], lexemes(second)[::-1])
    return "".join(parts[len(parts) - length :])


def common_prefix_length(first: Sequence[object], second: Sequence[object]) -> int:
    """Both must be of one type. For speed it compares slices, each half as long as the last."""
    same, limit = 0, min(len(first), len(second))
    while same < limit:
        middle = (same + limit + 1) // 2
        if first[same:middle] == second[same:middle]:
            same = middle
        else:
            limit = middle - 1
    return same
