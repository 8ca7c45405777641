"""A regular expression that finds any of thousands of tokens in a text."""

import re
from collections.abc import Iterable
from itertools import groupby

_NEVER_MATCHES = "(?!)"


def any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern that matches as tokenizers do: the leftmost token, and of those the longest.

    Its one group is the token, so `split` gives text and tokens in turn. Its speed does not depend
    on how many tokens there are.
    """
    trie = _trie_pattern(sorted(set(tokens)))
    return re.compile(f"({trie or _NEVER_MATCHES})")


def _trie_pattern(sorted_words: list[str]) -> str:
    """Write each shared prefix once: `ab`, `abc` and `ad` give `a(?:b(?:c)?|d)`."""
    branches = []
    for first_character, words in groupby(sorted_words, lambda word: word[:1]):
        if first_character:
            rests = [word[1:] for word in words]
            branches.append(re.escape(first_character) + _trie_pattern(rests))
    alternatives = "|".join(branches)
    if branches and sorted_words[0] == "":  # One word ends here, and longer ones go on.
        return f"(?:{alternatives})?"
    return f"(?:{alternatives})" if len(branches) > 1 else alternatives
