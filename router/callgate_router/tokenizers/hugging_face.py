"""A Hugging Face tokenizer. `transformers` is the reference, and a faster one encodes where it gives the same ids."""

import logging
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import fastokens
from transformers import AutoTokenizer

from callgate_router.tokenizers.pieces import Pieces, piece_of
from callgate_router.tokenizers.segments import SegmentEncoder

logger = logging.getLogger(__name__)

# Requests have a thread each already, and waking a pool for a few new lines costs more than encoding them.
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

_PROBES = (
    "Hello, world! It's 12345.678 o'clock, I'LL say.",
    "  def f(x):\n\t\treturn {'a': [x, -1e9]}  # note \r\n\n\n   ",
    "東京の天気 🌧️ café cafe\u0301 ﬁ Ａ Привет مرحبا \u00a0\u2028\x00\x7f",
)
_BRACKETED = re.compile(r"(?=.*\w)(?=.*[<\[].*[>\]])")
# Some vocabularies add HTML's tags as tokens. They are ordinary text to the model.
_HTML = re.compile(
    r"</?(?:[abipsu]|blockquote|body|br|caption|code|div|em|h[1-6r]|html|img|li|[ou]l|span|strong|su[bp]|table|t[dhr]"
    r"|tbody|tfoot|thead)>"
)


class HuggingFaceTokenizer:
    def __init__(self, folder: Path, trust_remote_code: bool = False) -> None:
        self.reference: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
        added = self.reference.added_tokens_decoder
        self.added: dict[int, str] = {id: token.content for id, token in added.items()}
        self.size: int = max(len(self.reference), max(added, default=0) + 1)
        self.end_token: int | None = self.reference.eos_token_id
        self.special = {id: token.content for id, token in added.items() if token.special}
        self.controls = {text: id for id, text in self.added.items() if id in self.special or _is_a_tag(text)}
        self.pieces = Pieces(self.added, len(self.reference), self._piece)
        self._backend = getattr(self.reference, "backend_tokenizer", None)  # Custom code has none.
        if self._backend:
            self._backend.no_truncation()
            self._backend.no_padding()
        self.fast = self._proven_fast()

    def _proven_fast(self) -> fastokens.Tokenizer | None:
        try:
            fast = fastokens.Tokenizer.from_json_str(self.reference.backend_tokenizer.to_str())
        except (AttributeError, ValueError) as error:
            logger.info("fastokens cannot load this tokenizer: %s", error)
            return None
        marked = (f"{token}a {token} b\n{token}\n{token}{token}" for token in list(self.added.values())[:256])
        same = all(
            fast.encode(probe, add_special_tokens=special).ids == self.encode_by_reference(probe, special)
            for probe in (*_PROBES, *marked)
            for special in (False, True)
        )
        return fast if same else None

    def encode_by_reference(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return list(self.reference.encode(text, add_special_tokens=add_special_tokens, verbose=False))

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return self.encode_each([text], add_special_tokens)[0]

    def encode_marked(self, text: str) -> list[int]:
        return self.encode(text)

    def encode_each(self, texts: list[str], add_special_tokens: bool = False) -> list[list[int]]:
        """Only the batch calls of these libraries let other threads run meanwhile."""
        if self.fast:
            return [each.ids for each in self.fast.encode_batch(texts, add_special_tokens=add_special_tokens)]
        if self._backend:
            return [each.ids for each in self._backend.encode_batch_fast(texts, add_special_tokens=add_special_tokens)]
        return [self.encode_by_reference(text, add_special_tokens) for text in texts]

    @cached_property
    def segments(self) -> SegmentEncoder:
        return SegmentEncoder(self.reference, self.controls)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.reference.decode(list(ids), clean_up_tokenization_spaces=False))

    def spellings(self, ids: Sequence[int]) -> list[str]:
        return list(self.reference.convert_ids_to_tokens(list(ids)))

    def _piece(self, id: int) -> bytes:
        token = self.reference.convert_ids_to_tokens(id)
        if isinstance(token, bytes):  # Custom code built on tiktoken.
            return token
        return piece_of(token, self.reference.convert_tokens_to_string(["a", token])[1:]) if token else b""


def _is_a_tag(token: str) -> bool:
    return bool(_BRACKETED.match(token)) and not _HTML.fullmatch(token)
