"""Varied text for prompts and replies: lines of Python's own manual, which every Python has.

It has about 9,000 different words, with code, quotes, tables and some characters beyond ASCII.
"""

import random
from pydoc_data.topics import topics

_LINES = [line for topic in topics.values() for line in topic.splitlines() if line.strip()]
_CHARACTERS_PER_TOKEN = 4.4


def prose(seed, tokens):
    """Return text of roughly so many tokens. The same seed gives the same text."""
    choose = random.Random(str(seed)).choice
    characters = round(tokens * _CHARACTERS_PER_TOKEN)
    text = ""
    while len(text) < characters:
        text += choose(_LINES) + "\n"
    return text[:characters].strip()
