"""The "did you mean" hint for a mistyped name, such as that of a flag, a key or a model."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

_MIN_TYPO_SIMILARITY = 2 / 3
_MAX_NAME_LENGTH = 200  # Names can come from clients, and comparing long ones is slow.


def suggest(name: str, known: Iterable[str]) -> str:
    """Return "; did you mean 'x'?" to end an error message, or "" if no known name is close."""
    name = name[:_MAX_NAME_LENGTH]
    typed_words = _words(name)
    candidates = [
        candidate
        for candidate in known
        if candidate != name and _is_typo(typed_words, _words(candidate[:_MAX_NAME_LENGTH]))
    ]
    if not candidates:
        return ""
    closest = max(candidates, key=lambda candidate: _similarity(name, candidate))
    return f"; did you mean {closest!r}?"


def _is_typo(typed: list[str], known: list[str]) -> bool:
    """Return whether the typed words were probably meant to be the known ones.

    Names are compared word by word. As whole strings, `tokens_per_month` would be very like
    `tokens_per_minute`, which means something else.
    """
    # The same words, joined or ordered differently.
    if "".join(typed) == "".join(known) or sorted(typed) == sorted(known):
        return True
    # Every word right or nearly right.
    if len(typed) == len(known):
        pairs = zip(typed, known, strict=True)
        return all(_similarity(one, other) >= _MIN_TYPO_SIMILARITY for one, other in pairs)
    # More than half of the words, with the first or the last ones left out.
    is_prefix_or_suffix = typed in (known[: len(typed)], known[-len(typed) :])
    return is_prefix_or_suffix and 2 * len(typed) > len(known)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _similarity(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()
