"""The error for an unknown key of a mapping.

A missing colon or a stray comma makes YAML take a value for a key, and that value may be an API
key. So an unknown key is quoted only if it looks like the name of a setting.
"""

import re
from collections.abc import Collection

from callgate_parsers.core.spelling import suggest

_LIKE_A_SETTING = re.compile(r"(?!sk_|cg_)[A-Za-z]{1,16}(_[A-Za-z]{1,16}){0,5}")
_FIRST_WORD = re.compile(r"\w+")


def describe_unknown_key(
    key: str, has_value: bool, previous_key: str | None, known: Collection[str]
) -> str:
    """Say what is wrong with a key. `previous_key` is the known key before it, if there is one."""
    first_word = _FIRST_WORD.match(key)
    if first_word and first_word[0] in known:
        return f"{first_word[0]} needs a colon and a space before its value"
    if previous_key and key.isdecimal() and not has_value:
        return f"{previous_key} has a comma in its number: write only the digits"
    hint = suggest(key, known)
    if hint or (has_value and _LIKE_A_SETTING.fullmatch(key)):
        return f"unknown key {key!r}{hint}"
    place = f"after {previous_key}" if previous_key else "at the start"
    return f"unknown key {place}, which is not shown since it may be a secret"
