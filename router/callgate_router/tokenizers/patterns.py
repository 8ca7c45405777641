"""Finding any of thousands of tokens in a text, in time that does not depend on how many there are."""

import re
from collections.abc import Iterable
from itertools import groupby


def any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    """Matches as tokenizers do: the leftmost token, and of those the longest. Its one group is the token."""
    return re.compile(f"({_tree(sorted(set(tokens))) or '(?!)'})")


def _tree(words: list[str]) -> str:
    branches = [
        re.escape(first) + _tree([word[1:] for word in group])
        for first, group in groupby(words, lambda word: word[:1])
        if first
    ]
    if branches and words[0] == "":
        return f"(?:{'|'.join(branches)})?"
    return f"(?:{'|'.join(branches)})" if len(branches) > 1 else "".join(branches)
