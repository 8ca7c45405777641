"""Mistral's own tokenizers, SentencePiece and Tekken, through mistral-common."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mistral_common.tokens.tokenizers import mistral
from mistral_common.tokens.tokenizers.tekken import Tekkenizer

from callgate_router.models.tokenizers.patterns import any_of
from callgate_router.models.tokenizers.pieces import Pieces, token_bytes


class MistralTokenizer:
    """A `Tokenizer` that is loaded from one of Mistral's files.

    mistral-common has two layers: `instruct_tokenizer` lays out a conversation, and `reference`
    encodes plain text.
    """

    def __init__(self, file: Path) -> None:
        self.instruct_tokenizer: Any = mistral.MistralTokenizer.from_file(file).instruct_tokenizer
        reference = self.instruct_tokenizer.tokenizer
        self.reference = reference
        self.version = int(reference.version.value.removeprefix("v"))
        self.size: int = reference.n_words
        self.end_token: int | None = reference.eos_id
        self.special_tokens: dict[int, str] = {
            id: str(reference.id_to_piece(id)) for id in reference.special_ids
        }
        self.control_tokens = {text: id for id, text in self.special_tokens.items()}
        self.pieces = Pieces(self.special_tokens, self.size, self._piece)

    def warm_up(self) -> None:
        """All is loaded already."""

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return list(self.reference.encode(text, bos=add_special_tokens, eos=False))

    def encode_marked(self, text: str) -> list[int]:
        ids = []
        for segment in any_of(self.control_tokens).split(text):
            if segment in self.control_tokens:
                ids.append(self.control_tokens[segment])
            else:
                ids += self.encode(segment)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        """Decode the runs of ordinary tokens, and spell out the special ones between them.

        mistral-common cannot do both. It either drops the special tokens, or gives the vocabulary's
        spelling of every token.
        """
        known_ids = (id for id in ids if id < self.size)
        texts: list[str] = []
        for are_special, run in groupby(known_ids, self.special_tokens.__contains__):
            if are_special:
                texts += map(self.special_tokens.__getitem__, run)
            else:
                texts.append(self.reference.decode(list(run)))
        return "".join(texts)

    def spellings(self, ids: Sequence[int]) -> list[str]:
        return [self.reference.id_to_piece(id) if id < self.size else "" for id in ids]

    def image_ids(self, width: int, height: int) -> list[int]:
        """The tokens of an image of this size. mistral-common would need its pixels too."""
        encoder = self.instruct_tokenizer.image_encoder
        columns, rows = encoder._image_to_num_tokens(SimpleNamespace(size=(width, height)))
        special = encoder.special_ids
        ids: list[int] = ([special.img] * columns + [special.img_break]) * rows
        ids[-1] = special.img_end
        return ids

    def _piece(self, id: int) -> bytes:
        if isinstance(self.reference, Tekkenizer):
            return self.reference.id_to_byte_piece(id)
        token = self.reference.id_to_piece(id)
        return token_bytes(token, token.replace("▁", " "))
