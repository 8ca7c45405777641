"""Turning the inputs of a request for embeddings or scores into token ids."""

from functools import cache
from typing import NamedTuple

from callgate_router.core.context import context_overflow
from callgate_router.core.errors import RequestError
from callgate_router.core.ids import Ids, pack_ids
from callgate_router.core.request import PoolingOptions, Prompt, RawPrompt
from callgate_router.models.model import Model
from callgate_router.models.tokenizers.windows import PromptTooLong

# To truncate a long text, only so much of it is tokenized for each token that may stay.
_CHARACTERS_PER_TOKEN = 16
_SPARE_TOKENS = 64  # The last ones before a cut in the text may differ from those of the whole.


class EncodedInput(NamedTuple):
    """One input's ids. See `Pooling.document_start`."""

    ids: Ids
    document_start: int | None = None


class InputEncoder:
    """Encodes the inputs of one request as the model's tokenizer would, within its limit."""

    def __init__(self, model: Model, options: PoolingOptions, context_length: int) -> None:
        self._model = model
        self._options = options
        self._context_length = context_length
        self._truncation = options.truncation
        self._limit = context_length
        if options.truncation and options.truncation.tokens != -1:
            self._limit = options.truncation.tokens
        self._text_ids = cache(self._encode_text)  # A query is paired with many documents.
        if self._limit > context_length:
            message = f"`truncate_prompt_tokens` is above the model's limit of {context_length}."
            raise RequestError(message, "truncate_prompt_tokens")

    def encode(self, index: int, prompt: Prompt) -> EncodedInput:
        assert isinstance(prompt, RawPrompt)
        param = f"{self._options.param}[{index}]"
        try:
            if self._options.task == "score":
                encoded = self._encode_pair(str(prompt.content), self._options.documents[index])
            else:
                encoded = EncodedInput(self._encode_single(prompt, param))
            if (tokens := len(encoded.ids)) > self._limit:
                raise PromptTooLong(f"{tokens} tokens", tokens)
        except PromptTooLong as error:
            raise self._too_long(error, param) from None
        if not encoded.ids:
            raise RequestError(f"`{param}` is empty.", param)
        return encoded

    def _too_long(self, cause: PromptTooLong, param: str) -> RequestError:
        return context_overflow(
            size=f"{cause.size} in `{param}`",
            overflow=(cause.tokens, self._context_length),
            param=param,
            advice="shorten it, or set `truncate_prompt_tokens`",
        )

    def _encode_single(self, prompt: RawPrompt, param: str) -> Ids:
        if not isinstance(prompt.content, str):
            self._model.check_ids(prompt.content, param)
            return self._truncated(pack_ids(prompt.content), self._limit)
        ids = self._text_ids(prompt.content)
        if not prompt.add_special_tokens:
            return self._truncated(ids, self._limit)
        before, after = self._model.special_ids.around_text
        return before + self._truncated(ids, self._room(before, after)) + after

    def _encode_pair(self, query: str, document: str) -> EncodedInput:
        pair = self._model.special_ids.around_pair
        query_ids, document_ids = self._text_ids(query), self._text_ids(document)
        room = self._room(pair.before, pair.between, pair.after)
        # The longer one is cut first. An odd token goes to it, or in a tie to the document.
        query_room = max(room - len(document_ids), room // 2)
        if len(query_ids) > len(document_ids):
            query_room = max(query_room, room - room // 2)
        query_ids = self._truncated(query_ids, query_room)
        document_ids = self._truncated(document_ids, room - len(query_ids))
        ids = pair.before + query_ids + pair.between + document_ids + pair.after
        if pair.tokens_of_type_1 is None:
            return EncodedInput(ids)
        return EncodedInput(ids, len(ids) - len(document_ids) - pair.tokens_of_type_1)

    def _room(self, *special_ids: Ids) -> int:
        """How many tokens of text fit beside these."""
        room = self._limit - sum(map(len, special_ids))
        if room < 0:
            message = "`truncate_prompt_tokens` leaves no room for the model's special tokens."
            raise RequestError(message, "truncate_prompt_tokens")
        return room

    def _truncated(self, ids: Ids, room: int) -> Ids:
        if not self._truncation or len(ids) <= room:
            return ids
        return ids[len(ids) - room :] if self._truncation.keeps_end else ids[:room]

    def _encode_text(self, text: str) -> Ids:
        """The text's ids without special tokens. Of a very long text, only the end that counts."""
        assert self._model.pooler
        enough = self._context_length + _SPARE_TOKENS
        characters = _CHARACTERS_PER_TOKEN * enough
        max_tokens = _CHARACTERS_PER_TOKEN * characters
        while True:
            part = text
            if self._truncation:
                part = text[-characters:] if self._truncation.keeps_end else text[:characters]
            content = part.lower() if self._model.pooler.lowers_case else part
            prompt = RawPrompt(content, add_special_tokens=False)
            ids = self._model.encode(prompt, max_tokens=max_tokens)
            if len(part) == len(text) or len(ids) >= enough:
                return ids
            characters *= 2
