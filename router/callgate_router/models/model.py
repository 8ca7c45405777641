"""A served model without its weights: its tokenizer, chat template, format and defaults."""

import logging
import sys
from collections.abc import Iterable

from callgate_parsers.formats.format import Format
from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import RequestError, too_large, wrong_task
from callgate_router.core.ids import Ids, pack_ids
from callgate_router.core.request import Conversation, Prompt
from callgate_router.models.adapters import read_adapter
from callgate_router.models.chat import Chat, load_chat
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.images.placement import without_images
from callgate_router.models.images.vision import find_vision
from callgate_router.models.pooling.pooler import read_pooler
from callgate_router.models.prompts.size import check_size
from callgate_router.models.tokenizers.special_ids import SpecialIds
from callgate_router.models.tokenizers.windows import (
    WINDOW_CHARACTERS,
    decode_in_windows,
    encode_within,
)

logger = logging.getLogger(__name__)

_ANY = sys.maxsize
_MAX_DECODED_CHARACTERS = 2**23


class Model:
    """What a router knows about one model. It is loaded once, and is safe to use in any thread."""

    def __init__(self, config: ModelConfig, checkpoint: Checkpoint | None = None) -> None:
        self.config = config
        self.checkpoint = checkpoint or Checkpoint(config)
        self.context_length = self.checkpoint.context_length
        self.tokenizer = self.checkpoint.tokenizer
        self.special_ids = SpecialIds(self.tokenizer)
        self.task = self.checkpoint.task
        self.chat = load_chat(self.checkpoint) if self.task == "generate" else None
        self.pooler = None if self.task == "generate" else read_pooler(self.checkpoint)
        self.vision = find_vision(self.checkpoint, self.chat.prompt_builder) if self.chat else None
        self.adapters = {each.name: read_adapter(each, config) for each in config.adapters}
        self.sampling_defaults = self.checkpoint.sampling_defaults
        self.end_tokens = self.checkpoint.end_tokens
        # The special tokens that are left out of the text of each kind of reply.
        self.hidden_in_completions = frozenset(self.tokenizer.special_tokens)
        self.hidden_with_tools = self.hidden_without_tools = self.hidden_in_completions
        if self.chat:
            self._adapt_to_format(self.chat)

    def require_chat(self) -> Chat:
        if self.pooler:
            raise wrong_task(self.task)
        if not self.chat:
            raise RequestError("This model has no chat template. Use /v1/completions.", "messages")
        return self.chat

    def encode(self, prompt: Prompt, scope: str | None = None, max_tokens: int = _ANY) -> Ids:
        """The prompt's token ids. Text is cached only for requests with the same `scope`.

        It raises `PromptTooLong` as soon as it knows that they are more than `max_tokens`. Images
        are left out. To show them, use the version's `image_prompts`.
        """
        if isinstance(prompt, Conversation) and prompt.has_images:
            prompt = without_images(prompt)
        check_size(prompt, max_tokens)
        if isinstance(prompt, Conversation):
            try:
                return self.require_chat().prompt_builder.encode(prompt, scope, max_tokens)
            except RecursionError:
                raise RequestError("The conversation is nested too deeply.", "messages") from None
        if isinstance(prompt.content, str):
            return self._encode_text(prompt.content, prompt.add_special_tokens, max_tokens)
        self.check_ids(prompt.content, "prompt")
        return pack_ids(prompt.content)

    def decode(self, ids: list[int], param: str) -> str:
        """The text of a client's ids, which are in the request's field `param`."""
        self.check_ids(ids, param)
        pieces = []
        characters = 0
        for piece in decode_in_windows(ids, self.tokenizer.decode):
            pieces.append(piece)
            characters += len(piece)
            if characters > _MAX_DECODED_CHARACTERS:
                message = f"`{param}` spells more than {_MAX_DECODED_CHARACTERS} characters."
                raise too_large(message, param)
        return "".join(pieces)

    def check_ids(self, ids: Iterable[int], param: str) -> None:
        """Refuse ids outside the vocabulary, and blame the request's field `param`."""
        size = self.checkpoint.vocabulary_size
        for id in ids:
            if not 0 <= id < size:
                raise RequestError(f"`{param}` has token id {id}; ids end at {size - 1}.", param)

    def _encode_text(self, text: str, add_special_tokens: bool, max_tokens: int) -> Ids:
        encode = self.tokenizer.encode
        if len(text) <= WINDOW_CHARACTERS:
            return pack_ids(encode(text, add_special_tokens))
        [ids] = encode_within([text], lambda texts: list(map(encode, texts)), max_tokens)
        if not add_special_tokens:
            return ids
        before, after = self.special_ids.around_text
        return before + ids + after

    def _adapt_to_format(self, chat: Chat) -> None:
        if problem := chat.resolved_format.problem:
            logger.warning("%s: %s", self.config.name, problem)
        format = chat.resolved_format.format
        call_stop = self.tokenizer.control_tokens.get(format.envelope.call_stop)
        if call_stop is not None and call_stop not in self.end_tokens:
            self.end_tokens += (call_stop,)
        format_without_calls = Format((), format.reasoning, format.envelope)
        self.hidden_with_tools = self._special_tokens_unused_by(format)
        self.hidden_without_tools = self._special_tokens_unused_by(format_without_calls)

    def _special_tokens_unused_by(self, format: Format) -> frozenset[int]:
        special = self.tokenizer.special_tokens
        return frozenset(id for id, token in special.items() if not format.uses(token))
