"""The special tokens that a tokenizer puts around a text, or a pair. Short texts show them."""

from functools import cached_property
from typing import Any, NamedTuple

from callgate_router.core.ids import Ids, pack_ids
from callgate_router.models.tokenizers import Tokenizer


class AroundPair(NamedTuple):
    """The ids that a pair has besides those of its two texts."""

    before: Ids
    between: Ids
    after: Ids
    tokens_of_type_1: int | None  # How many of them have it. None: the model uses no types.


class SpecialIds:
    """These ids, for one tokenizer. With them, long texts can be encoded in parts, or be cut."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer: Any = tokenizer

    @cached_property
    def around_text(self) -> tuple[Ids, Ids]:
        """The ids before a text, and those after it."""
        wrapped = self._tokenizer.encode("a", add_special_tokens=True)
        before, after = _split_at(wrapped, self._tokenizer.encode("a"))
        return pack_ids(before), pack_ids(after)

    @cached_property
    def around_pair(self) -> AroundPair:
        """Only Hugging Face's tokenizers encode pairs."""
        pair = self._tokenizer.reference("a", "b")
        before, rest = _split_at(pair["input_ids"], self._tokenizer.encode("a"))
        second = self._tokenizer.encode("b")
        between, after = _split_at(rest, second)
        of_type_1 = pair.get("token_type_ids", []).count(1)
        return AroundPair(
            before=pack_ids(before),
            between=pack_ids(between),
            after=pack_ids(after),
            tokens_of_type_1=of_type_1 - len(second) if of_type_1 else None,
        )


def _split_at(ids: list[int], text_ids: list[int]) -> tuple[list[int], list[int]]:
    start = ids.index(text_ids[0])
    return ids[:start], ids[start + len(text_ids) :]
