"""Text to token ids and back, with Hugging Face's tokenizers or Mistral's own."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class Tokenizer(Protocol):
    size: int
    end_token: int | None
    special: dict[int, str]  # The tokens that are left out of a reply's text.
    controls: dict[str, int]  # The tokens that give a prompt its structure, special or not.

    @property
    def pieces(self) -> Mapping[int, bytes]:
        """The bytes that each token adds in the middle of a text."""

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        """A plain completion's prompt, as the model's own tokenizer encodes it."""

    def encode_marked(self, text: str) -> list[int]:
        """Text in which every control token that is spelled out is that token."""

    def decode(self, ids: Sequence[int]) -> str: ...

    def spellings(self, ids: Sequence[int]) -> list[str]:
        """The tokens as the vocabulary spells them."""
