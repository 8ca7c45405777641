"""The bytes of each token, so that a stream is decoded with one look-up for each token."""

import re
from collections.abc import Callable, Iterable

_BYTE_FALLBACK_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_REPLACEMENT_CHARACTER = "\ufffd"


def _byte_level_alphabet() -> dict[str, int]:
    """Return the byte that each character stands for in a byte-level vocabulary, as in GPT-2's.

    A printable byte is spelled as itself, and the others in order from U+0100.
    """
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    unprintable = [byte for byte in range(256) if byte not in printable]
    alphabet = {chr(byte): byte for byte in printable}
    return alphabet | {chr(0x100 + index): byte for index, byte in enumerate(unprintable)}


_BYTE_LEVEL_ALPHABET = _byte_level_alphabet()


class Pieces(dict[int, bytes]):
    """The bytes of each token by its id. `compute` works a token's out when it is first needed.

    For speed this is a `dict`, so that looking up a known token runs no Python code.
    """

    def __init__(self, known: dict[int, str], size: int, compute: Callable[[int], bytes]) -> None:
        super().__init__({id: text.encode() for id, text in known.items()})
        self._size = size
        self._compute = compute

    def spell(self, ids: Iterable[int]) -> str:
        """Return the text of ids from the middle of a sequence, far sooner than `decode` would."""
        return b"".join(map(self.__getitem__, ids)).decode(errors="replace")

    def __missing__(self, id: int) -> bytes:
        # Models often have more outputs than their tokenizer has tokens.
        piece = self._compute(id) if id < self._size else b""
        self[id] = piece
        return piece


def token_bytes(spelling: str, decoded: str) -> bytes:
    """Return a token's bytes, from its spelling in the vocabulary and the text that it decodes to.

    Decoding loses a token that is only part of a character, so its bytes come from its spelling.
    """
    if byte_fallback := _BYTE_FALLBACK_TOKEN.fullmatch(spelling):
        return bytes.fromhex(byte_fallback[1])
    if _REPLACEMENT_CHARACTER in decoded and set(spelling) <= _BYTE_LEVEL_ALPHABET.keys():
        return bytes(_BYTE_LEVEL_ALPHABET[character] for character in spelling)
    return decoded.encode()
