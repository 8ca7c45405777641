"""A model's tokenizer: text to ids, and each id to its bytes."""

import logging
import re
from functools import cache
from pathlib import Path
from typing import Any

import fastokens

from callgate_router.errors import ConfigError

logger = logging.getLogger(__name__)

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
# Byte-level vocabularies spell a printable byte as itself, and the others in order from U+0100.
_BYTE_LEVEL = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + place): byte for place, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}
_PROBES = (
    "Hello, world! It's 12345.678 o'clock, I'LL say.",
    "  def f(x):\n\t\treturn {'a': [x, -1e9]}  # note \r\n\n\n   ",
    "東京の天気 🌧️ café cafe\u0301 ﬁ Ａ Привет مرحبا \u00a0\u2028\x00\x7f",
)


class Tokenizer:
    """`transformers` is the reference. `fastokens` encodes in its place where probes give the same ids."""

    def __init__(self, folder: Path, trust_remote_code: bool = False) -> None:
        from transformers import AutoTokenizer  # Takes seconds, which a mistyped flag should not wait for.

        try:
            self.reference: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
        except Exception as error:
            raise ConfigError(f"cannot load a tokenizer from {folder}: {error}") from error
        added = self.reference.added_tokens_decoder
        self.size = max(len(self.reference), max(added, default=0) + 1)
        self.special = {id: token.content for id, token in added.items() if token.special}
        self.end_token: int | None = self.reference.eos_token_id
        self.pieces = _Pieces(self.reference, {id: token.content.encode() for id, token in added.items()})
        self._fast = self._proven_fast([token.content for token in added.values()])

    def _proven_fast(self, added: list[str]) -> fastokens.Tokenizer | None:
        try:
            fast = fastokens.Tokenizer.from_json_str(self.reference.backend_tokenizer.to_str())
        except (AttributeError, ValueError) as error:
            logger.info("fastokens cannot load this tokenizer: %s", error)
            return None
        probes = [*_PROBES, *(f"{token}a {token} b\n{token}\n{token}{token}" for token in added[:256])]
        same = all(
            fast.encode(probe, add_special_tokens=special).ids
            == self.reference.encode(probe, add_special_tokens=special)
            for probe in probes
            for special in (False, True)
        )
        return fast if same else None

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        if self._fast:
            return self._fast.encode(text, add_special_tokens=add_special_tokens).ids
        return list(self.reference.encode(text, add_special_tokens=add_special_tokens, verbose=False))

    def decode(self, ids: list[int]) -> str:
        return str(self.reference.decode(ids, clean_up_tokenization_spaces=False))

    def spellings(self, ids: list[int]) -> list[str]:
        """The tokens as the vocabulary spells them."""
        return list(self.reference.convert_ids_to_tokens(ids))


load_tokenizer = cache(Tokenizer)
"""Models that have the same tokenizer share it."""


class _Pieces(dict[int, bytes]):
    """The bytes that each token adds in the middle of a text, worked out when first needed."""

    def __init__(self, reference: Any, added: dict[int, bytes]) -> None:
        super().__init__(added)
        self._reference = reference

    def __missing__(self, id: int) -> bytes:
        # Models often have more outputs than their tokenizer has tokens.
        token = self._reference.convert_ids_to_tokens(id) if id < len(self._reference) else None
        piece = self[id] = self._bytes(token) if token else b""
        return piece

    def _bytes(self, token: str) -> bytes:
        if byte := _BYTE_TOKEN.fullmatch(token):
            return bytes.fromhex(byte[1])
        text: str = self._reference.convert_tokens_to_string(["a", token])[1:]
        if "\ufffd" in text and all(character in _BYTE_LEVEL for character in token):
            return bytes(_BYTE_LEVEL[character] for character in token)
        return text.encode()
