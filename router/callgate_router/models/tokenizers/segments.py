"""Encoding a prompt in which a client's text spells control tokens that must stay text."""

import secrets
from typing import Any

import tokenizers


class SegmentEncoder:
    """Encodes a prompt that is split into plain text and the template's own control tokens.

    It uses a copy of the tokenizer in which every control token is renamed with a secret. Only the
    template's tokens are given their secret names, so the copy reads all else as text. The prompt
    is still encoded in one piece. So whatever depends on a token's neighbours, such as stripped or
    added spaces, stays as the reference has it.

    A tokenizer that is the model's own code cannot be copied, and encodes each segment apart.
    """

    def __init__(self, reference: Any, control_tokens: dict[str, int]) -> None:
        self.control_ids = frozenset(control_tokens.values()) - {reference.unk_token_id}
        self._reference = reference
        self._control_tokens = control_tokens
        self._secret = f"{secrets.randbits(96):030}"
        self._renamed_tokenizer: Any = None
        self._original_ids: dict[int, int] = {}  # Of the added tokens, by their ids in the copy.
        if backend := getattr(reference, "backend_tokenizer", None):
            self._renamed_tokenizer, self._original_ids = self._copy_with_secret_names(backend)

    def encode(self, segments: list[str]) -> list[int]:
        """Encode `segments`, which are plain texts and control tokens in turn, a text first."""
        if self._renamed_tokenizer:
            return self._encode_together(segments)
        return self._encode_apart(segments)

    def _copy_with_secret_names(self, backend: Any) -> tuple[Any, dict[int, int]]:
        """Return the copy, and the original id of each of its added tokens."""
        copy: Any = tokenizers.Tokenizer(backend.model)  # The two share the vocabulary.
        copy.normalizer = backend.normalizer
        copy.pre_tokenizer = backend.pre_tokenizer
        added = backend.get_added_tokens_decoder()
        copied = {id: self._copy_added_token(token) for id, token in added.items()}
        copy.add_tokens(list(copied.values()))
        return copy, {copy.token_to_id(token.content): id for id, token in copied.items()}

    def _copy_added_token(self, token: Any) -> Any:
        is_control = token.content in self._control_tokens
        return tokenizers.AddedToken(
            self._secret_name(token.content) if is_control else token.content,
            single_word=token.single_word,
            lstrip=token.lstrip,
            rstrip=token.rstrip,
            normalized=token.normalized,
        )

    def _secret_name(self, control_token: str) -> str:
        return control_token[0] + self._secret + control_token[1:]

    def _encode_together(self, segments: list[str]) -> list[int]:
        renamed = segments.copy()
        renamed[1::2] = [self._secret_name(token) for token in segments[1::2]]
        text = "".join(renamed)
        [encoding] = self._renamed_tokenizer.encode_batch_fast([text], add_special_tokens=False)
        ids = []
        for id in encoding.ids:
            if id in self._original_ids:
                ids.append(self._original_ids[id])
            else:
                ids += self._as_text(id)
        return ids

    def _encode_apart(self, segments: list[str]) -> list[int]:
        ids = []
        for index, segment in enumerate(segments):
            is_control_token = index % 2 == 1
            if is_control_token:
                ids.append(self._control_tokens[segment])
                continue
            text_ids = self._reference.encode(
                segment, add_special_tokens=False, split_special_tokens=True
            )
            for id in text_ids:
                ids += self._as_text(id)
        return ids

    def _as_text(self, id: int) -> list[int]:
        """Return the id, or the ids of its characters one by one if it is a control token's.

        A vocabulary's own merges can turn plain text into a control token.
        """
        if id not in self.control_ids:
            return [id]
        characters = list(self._reference.added_tokens_decoder[id].content)
        character_ids = self._reference.convert_tokens_to_ids(characters)
        return [id for id in character_ids if id is not None and id not in self.control_ids]
