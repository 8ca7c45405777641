"""Encoding a prompt whose text spells control tokens that are to stay text."""

import secrets
from typing import Any

import tokenizers


class SegmentEncoder:
    """Uses a twin of the tokenizer in which control tokens have secret spellings.

    So all that depends on a token's neighbours, such as stripped or added spaces, stays as the reference has it.
    """

    def __init__(self, reference: Any, controls: dict[str, int]) -> None:
        self._reference = reference
        self._controls = controls
        self.control_ids = frozenset(controls.values()) - {reference.unk_token_id}
        self._secret = f"{secrets.randbits(96):030}"
        self._original_ids: dict[int, int] = {}
        backend = getattr(reference, "backend_tokenizer", None)
        self._twin = self._make_twin(backend) if backend else None

    def _make_twin(self, backend: Any) -> Any:
        twin: Any = tokenizers.Tokenizer(backend.model)  # It shares the vocabulary.
        twin.normalizer, twin.pre_tokenizer = backend.normalizer, backend.pre_tokenizer
        added = backend.get_added_tokens_decoder()
        renamed = {
            id: tokenizers.AddedToken(
                self._renamed(token.content) if token.content in self._controls else token.content,
                **{flag: getattr(token, flag) for flag in ("single_word", "lstrip", "rstrip", "normalized")},
            )
            for id, token in added.items()
        }
        twin.add_tokens(list(renamed.values()))
        self._original_ids = {twin.token_to_id(token.content): id for id, token in renamed.items()}
        return twin

    def _renamed(self, control: str) -> str:
        return control[0] + self._secret + control[1:]

    def encode(self, segments: list[str]) -> list[int]:
        """`segments` are plain texts and control tokens in turn, beginning with a text."""
        ids: list[int] = []
        if self._twin:
            text = "".join(self._renamed(each) if place % 2 else each for place, each in enumerate(segments))
            for id in self._twin.encode_batch_fast([text], add_special_tokens=False)[0].ids:
                ids += [self._original_ids[id]] if id in self._original_ids else self._plain(id)
            return ids
        for place, segment in enumerate(segments):
            if place % 2:
                ids.append(self._controls[segment])
            else:
                found = self._reference.encode(segment, add_special_tokens=False, split_special_tokens=True)
                ids += [plain for id in found for plain in self._plain(id)]
        return ids

    def _plain(self, id: int) -> list[int]:
        """A vocabulary can itself merge letters into a control token. Then they go in one by one."""
        if id not in self.control_ids:
            return [id]
        letters = self._reference.convert_tokens_to_ids(list(self._reference.added_tokens_decoder[id].content))
        return [letter for letter in letters if letter is not None and letter not in self.control_ids]
