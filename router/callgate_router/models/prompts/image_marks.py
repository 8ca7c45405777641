"""The mark that stands for an image in a turn's text, while the conversation is reshaped.

Turns can then be merged and moved as plain text. The mark is a secret, so no client can write it.
"""

import secrets
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
IMAGE_MARK = f"image{secrets.token_hex(16)}"
# It is on both sides of a placeholder that Callgate writes itself, where a template would not.
AROUND_PLACEHOLDER = f"placeholder{secrets.token_hex(16)}"


def split_at_images(content: str, text_part: Callable[[str], T], image_part: T) -> list[T]:
    """Return marked text as a list of parts, with no empty text."""
    parts = []
    for index, text in enumerate(content.split(IMAGE_MARK)):
        if index:
            parts.append(image_part)
        if text:
            parts.append(text_part(text))
    return parts


def escape_but_placeholders(content: str, escape: Callable[[str], str]) -> str:
    """Escape the client's text, and leave the placeholders that are in it as control tokens."""
    pieces = content.split(AROUND_PLACEHOLDER)
    pieces[::2] = map(escape, pieces[::2])
    return "".join(pieces)
