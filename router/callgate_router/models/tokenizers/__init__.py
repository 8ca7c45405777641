"""Tokenizers: text to token ids and back, with Hugging Face's libraries or with Mistral's."""

from collections.abc import Sequence
from typing import Protocol

from callgate_router.models.tokenizers.pieces import Pieces


class Tokenizer(Protocol):
    """What the router and the engines need of a tokenizer, whichever library is behind it."""

    size: int
    end_token: int | None
    # The tokens that are left out of a reply's text, by id.
    special_tokens: dict[int, str]
    # The ids of the tokens that give a prompt its structure: the special ones, and added tags such
    # as `<tool_call>`. A client's text must never become one.
    control_tokens: dict[str, int]

    @property
    def pieces(self) -> Pieces:
        """The bytes that each token adds in the middle of a text."""

    def warm_up(self) -> None:
        """Load now what the first long prompt would otherwise wait for."""

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        """Encode text as the model's own tokenizer encodes the prompt of a plain completion."""

    def encode_marked(self, text: str) -> list[int]:
        """Encode text so that every control token that it spells becomes that token."""

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of the ids, special tokens included."""

    def spellings(self, ids: Sequence[int]) -> list[str]:
        """Return the tokens as the vocabulary spells them, such as `Ġworld`."""
