"""Hugging Face's tokenizers."""

import logging
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import fastokens
from transformers import AutoTokenizer

from callgate_router.models.tokenizers.pieces import Pieces, token_bytes
from callgate_router.models.tokenizers.segments import SegmentEncoder

logger = logging.getLogger(__name__)

# Each request has a thread already. Waking a pool for a few new lines costs more than it saves.
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

# `fastokens` is used only if it agrees with the reference on these texts, and on added tokens.
_PROBE_TEXTS = (
    "Hello, world! It's 12345.678 o'clock, I'LL say.",
    "  def f(x):\n\t\treturn {'a': [x, -1e9]}  # note \r\n\n\n   ",
    "東京の天気 🌧️ café cafe\u0301 ﬁ Ａ Привет مرحبا \u00a0\u2028\x00\x7f",
)
_MAX_PROBED_ADDED_TOKENS = 256
# Loading it takes a second, which a process that only runs probes or an engine can save.
_CHARACTERS_WORTH_LOADING = 2**13

# A token with a word, and with brackets or between bars: <think>, [INST], ｜DSML｜.
_BRACKETED = re.compile(r"(?=.*\w)(?=.*[<\[].*[>\]]|[|｜].*[|｜]$)")
# Some vocabularies add HTML's tags as tokens. They are ordinary text to the model.
_HTML_TAG = re.compile(
    r"</?(?:[abipsu]|blockquote|body|br|caption|code|div|em|h[1-6r]|html|img|li|[ou]l|span|strong"
    r"|su[bp]|table|t[dhr]|tbody|tfoot|thead)>"
)


class HuggingFaceTokenizer:
    """A `Tokenizer` that is loaded from a folder of Hugging Face's files.

    `reference` is the tokenizer of `transformers`, and defines the right ids. `fast` is that of
    `fastokens`, which does the encoding. It is None if it would give other ids.
    """

    def __init__(self, folder: Path, trust_remote_code: bool = False) -> None:
        reference = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
        added = reference.added_tokens_decoder
        self.reference: Any = reference
        self.size: int = max(len(reference), max(added, default=0) + 1)
        self.end_token: int | None = reference.eos_token_id
        self.added_tokens: dict[int, str] = {id: token.content for id, token in added.items()}
        self.special_tokens = {id: token.content for id, token in added.items() if token.special}
        self.control_tokens = {
            text: id
            for id, text in self.added_tokens.items()
            if id in self.special_tokens or _looks_like_a_marker(text)
        }
        self.pieces = Pieces(self.added_tokens, len(reference), self._piece)
        # The `tokenizers` library is behind the reference, unless the model has code of its own.
        self._backend = getattr(reference, "backend_tokenizer", None)
        if self._backend:
            self._backend.no_truncation()
            self._backend.no_padding()

    @property
    def overrides_apply_chat_template(self) -> bool:
        """Whether the model's own code has replaced that method."""
        return not self.reference.apply_chat_template.__module__.startswith("transformers.")

    @cached_property
    def segment_encoder(self) -> SegmentEncoder:
        return SegmentEncoder(self.reference, self.control_tokens)

    def warm_up(self) -> None:
        if self.fast:
            self.fast.encode_batch(list(_PROBE_TEXTS))  # Its first batch starts its threads.

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return self.encode_batch([text], add_special_tokens)[0]

    def encode_marked(self, text: str) -> list[int]:
        return self.encode(text)

    def encode_batch(self, texts: list[str], add_special_tokens: bool = False) -> list[list[int]]:
        """Encode each text with the fastest library that gives the right ids.

        Even one text goes through a library's batch call, since only that releases the GIL.
        """
        is_worth_loading = "fast" in vars(self) or sum(map(len, texts)) > _CHARACTERS_WORTH_LOADING
        if is_worth_loading and self.fast:
            batch = self.fast.encode_batch(texts, add_special_tokens=add_special_tokens)
        elif self._backend:
            batch = self._backend.encode_batch_fast(texts, add_special_tokens=add_special_tokens)
        else:
            return [self._encode_with_reference(text, add_special_tokens) for text in texts]
        return [encoding.ids for encoding in batch]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.reference.decode(list(ids), clean_up_tokenization_spaces=False))

    def spellings(self, ids: Sequence[int]) -> list[str]:
        return list(self.reference.convert_ids_to_tokens(list(ids)))

    def _encode_with_reference(self, text: str, add_special_tokens: bool) -> list[int]:
        ids = self.reference.encode(text, add_special_tokens=add_special_tokens, verbose=False)
        return list(ids)

    @cached_property
    def fast(self) -> fastokens.Tokenizer | None:
        try:
            fast = fastokens.Tokenizer.from_json_str(self.reference.backend_tokenizer.to_str())
        except (AttributeError, ValueError) as error:
            logger.info("fastokens cannot load this tokenizer: %s", error)
            return None
        tokens = list(self.added_tokens.values())[:_MAX_PROBED_ADDED_TOKENS]
        texts_with_tokens = [f"{token}a {token} b\n{token}\n{token}{token}" for token in tokens]
        for text in (*_PROBE_TEXTS, *texts_with_tokens):
            for add_special_tokens in (False, True):
                ids = fast.encode(text, add_special_tokens=add_special_tokens).ids
                if ids != self._encode_with_reference(text, add_special_tokens):
                    return None
        return fast

    def _piece(self, id: int) -> bytes:
        token = self.reference.convert_ids_to_tokens(id)
        if isinstance(token, bytes):  # A model's own code that is built on tiktoken gives bytes.
            return token
        if not token:
            return b""
        # It is decoded after a letter, since a decoder may strip the space that begins a text.
        decoded = self.reference.convert_tokens_to_string(["a", token])[1:]
        return token_bytes(token, decoded)


def _looks_like_a_marker(token: str) -> bool:
    return bool(_BRACKETED.match(token)) and not _HTML_TAG.fullmatch(token)
