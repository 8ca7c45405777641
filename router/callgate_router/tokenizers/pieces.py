"""The bytes of each token, so that a stream is decoded with one look-up a token."""

import re
from collections.abc import Callable

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
# Byte-level vocabularies spell a printable byte as itself, and the others in order from U+0100.
_BYTE_LEVEL = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + place): byte for place, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}


class Pieces(dict[int, bytes]):
    """Each is worked out when first needed."""

    def __init__(self, known: dict[int, str], size: int, find: Callable[[int], bytes]) -> None:
        super().__init__({id: text.encode() for id, text in known.items()})
        self._size = size
        self._find = find

    def __missing__(self, id: int) -> bytes:
        # Models often have more outputs than their tokenizer has tokens.
        piece = self[id] = self._find(id) if id < self._size else b""
        return piece


def piece_of(token: str, decoded: str) -> bytes:
    """From a token's spelling and what it decodes to, which loses any part of a character."""
    if byte := _BYTE_TOKEN.fullmatch(token):
        return bytes.fromhex(byte[1])
    if "\ufffd" in decoded and all(character in _BYTE_LEVEL for character in token):
        return bytes(_BYTE_LEVEL[character] for character in token)
    return decoded.encode()
