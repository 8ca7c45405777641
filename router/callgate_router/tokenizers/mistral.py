"""Mistral's own tokenizers, SentencePiece and Tekken, through mistral-common."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from mistral_common.tokens.tokenizers import mistral
from mistral_common.tokens.tokenizers.tekken import Tekkenizer

from callgate_router.tokenizers.patterns import any_of
from callgate_router.tokenizers.pieces import Pieces, piece_of


class MistralTokenizer:
    def __init__(self, file: Path) -> None:
        self.instruct: Any = mistral.MistralTokenizer.from_file(file).instruct_tokenizer
        self.reference = reference = self.instruct.tokenizer
        self.version = int(reference.version.value.removeprefix("v"))
        self.size: int = reference.n_words
        self.end_token: int | None = reference.eos_id
        self.special: dict[int, str] = {id: str(reference.id_to_piece(id)) for id in reference.special_ids}
        self.controls = {text: id for id, text in self.special.items()}
        self.pieces = Pieces(self.special, self.size, self._piece)

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return list(self.reference.encode(text, bos=add_special_tokens, eos=False))

    def encode_marked(self, text: str) -> list[int]:
        segments = enumerate(any_of(self.controls).split(text))
        return [id for place, each in segments for id in ([self.controls[each]] if place % 2 else self.encode(each))]

    def decode(self, ids: Sequence[int]) -> str:
        """mistral-common either drops control tokens or gives the vocabulary's spellings of all the others."""
        runs = groupby((id for id in ids if id < self.size), self.special.__contains__)
        return "".join(
            "".join(map(self.special.__getitem__, run)) if special else self.reference.decode(list(run))
            for special, run in runs
        )

    def spellings(self, ids: Sequence[int]) -> list[str]:
        return [self.reference.id_to_piece(id) if id < self.size else "" for id in ids]

    def _piece(self, id: int) -> bytes:
        if isinstance(self.reference, Tekkenizer):
            return self.reference.id_to_byte_piece(id)
        token = self.reference.id_to_piece(id)
        return piece_of(token, token.replace("▁", " "))
