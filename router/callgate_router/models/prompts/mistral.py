"""Building a prompt with mistral-common.

It uses no template, and encodes each text apart from the control tokens. So a client's text cannot
become a control token, and nothing needs escaping.
"""

from copy import copy
from functools import partial
from typing import Any

import numpy
from mistral_common.exceptions import MistralCommonException
from mistral_common.protocol.instruct.messages import AssistantMessage
from mistral_common.protocol.instruct.normalize import get_normalizer
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.tool_calls import Tool
from mistral_common.protocol.instruct.validator import ValidationMode, get_validator
from mistral_common.tokens.tokenizers.image import ImageEncoding
from msgspec.structs import replace

from callgate_parsers.derive.efforts import nearest_effort
from callgate_router.core.errors import RequestError, unsupported
from callgate_router.core.ids import Ids, join_ids, pack_ids
from callgate_router.core.request import Conversation, Thinking
from callgate_router.models.prompts.image_marks import IMAGE_MARK
from callgate_router.models.prompts.mistral_messages import MistralMessageWriter
from callgate_router.models.tokenizers.cache import IdCache
from callgate_router.models.tokenizers.mistral import MistralTokenizer
from callgate_router.models.tokenizers.windows import encode_within

# The first versions of the tokenizer that have each feature.
_TOOLS_VERSION = 2
_TEXT_BESIDE_CALLS_VERSION = 7
_REASONING_EFFORT_VERSION = 15

_MAX_ERROR_CHARACTERS = 1000


class MistralPromptBuilder:
    """Gives the ids that mistral-common gives, and takes the ids of known texts from the cache."""

    def __init__(self, tokenizer: MistralTokenizer, cache: IdCache) -> None:
        self._tokenizer = tokenizer
        self._cache = cache
        self._writer = MistralMessageWriter(tokenizer)
        reference = tokenizer.reference
        # If a reply is to follow, the conversation must not end with a finished assistant turn.
        self._validator_before_reply: Any = get_validator(reference.version, ValidationMode.test)
        self._validator_of_history: Any = get_validator(reference.version, ValidationMode.agnostic)
        self._normalizer: Any = get_normalizer(reference.version, reference.model_settings_builder)
        # Early models write text beside calls too, and clients send it back.
        for step in (self._validator_before_reply, self._validator_of_history, self._normalizer):
            step._allow_tool_call_and_content = True

    def encode(self, conversation: Conversation, scope: str | None, max_tokens: int) -> Ids:
        self._refuse_unsupported(conversation)
        reason = None
        for form in self._writer.forms(conversation.turns):
            try:
                return self._encode(replace(conversation, turns=form), scope, max_tokens)
            except (MistralCommonException, ValueError) as error:
                reason = reason or str(error)[:_MAX_ERROR_CHARACTERS]
        raise RequestError(f"Mistral's tokenizer refused the conversation: {reason}", "messages")

    def _encode(self, conversation: Conversation, scope: str | None, max_tokens: int) -> Ids:
        request: Any = ChatCompletionRequest(
            messages=self._writer.messages(conversation),
            tools=[Tool.from_openai(tool) for tool in conversation.tools] or None,
            reasoning_effort=self._effort(conversation.thinking),  # type: ignore[arg-type]
        )
        self._validate(request, conversation.add_generation_prompt)
        normalized = self._normalizer.from_chat_completion_request(request)
        return self._encode_with_cache(normalized, scope, max_tokens)

    def _refuse_unsupported(self, conversation: Conversation) -> None:
        """Refuse what this version of the tokenizer cannot put in a prompt.

        Template variables other than `documents` are ignored, as a template ignores unknown ones.
        """
        version = self._tokenizer.version
        tokenizer_name = f"version {version} of Mistral's tokenizer"
        if conversation.tools and version < _TOOLS_VERSION:
            raise unsupported("tools", tokenizer_name)
        if "documents" in conversation.template_arguments:
            raise unsupported("documents", tokenizer_name)
        sees = self._tokenizer.instruct_tokenizer.image_encoder
        if not sees and any(IMAGE_MARK in turn.content for turn in conversation.turns):
            raise unsupported("image_url", tokenizer_name)

    def _effort(self, thinking: Thinking | None) -> str | None:
        """Return the nearest reasoning effort that the model knows, if it knows any."""
        if not thinking or self._tokenizer.version < _REASONING_EFFORT_VERSION:
            return None
        settings = self._tokenizer.reference.model_settings_builder
        known = settings.reasoning_effort.values if settings and settings.reasoning_effort else ()
        return nearest_effort((thinking.effort or "high") if thinking.on else "none", known)

    def _validate(self, request: Any, reply_follows: bool) -> None:
        validator = self._validator_before_reply if reply_follows else self._validator_of_history
        validator.validate_messages(request.messages)
        # This checks only a tool's name. Checking its schema would cost more than all the rest.
        for tool in request.tools or ():
            validator._validate_function_call(tool.function)

    def _encode_with_cache(self, request: Any, scope: str | None, max_tokens: int) -> Ids:
        layout, texts = self._lay_out(request)
        encode = partial(encode_within, encode=self._encode_texts, max_tokens=max_tokens)
        text_ids = self._cache.get_or_encode(texts, scope, encode)
        return join_ids([text_ids[-id - 1] if id < 0 else pack_ids([id]) for id in layout])

    def _encode_texts(self, texts: list[str]) -> list[list[int]]:
        return [self._tokenizer.encode(text) for text in texts]

    def _lay_out(self, request: Any) -> tuple[list[int], list[str]]:
        """Return the prompt's ids with a placeholder for each text, and those texts.

        mistral-common does the work, with a tokenizer that only collects the texts. The placeholder
        is -1 for the first text, -2 for the second, and so on.
        """
        reference = self._tokenizer.reference
        texts: list[str] = []

        def encode_as_placeholder(text: str, bos: bool, eos: bool) -> list[int]:
            texts.append(text)
            ids = [-len(texts)]
            if bos:
                ids.insert(0, reference.bos_id)
            if eos:
                ids.append(reference.eos_id)
            return ids

        # These are copies, since other threads use the originals.
        instruct = copy(self._tokenizer.instruct_tokenizer)
        instruct.tokenizer = copy(reference)
        instruct.tokenizer.encode = encode_as_placeholder
        # mistral-common would decode its own result, for debugging.
        instruct.decode = lambda *arguments, **options: ""
        if encoder := instruct.image_encoder:
            # One token keeps an image's place until an engine has found its size.
            placeholder = ImageEncoding(tokens=[encoder.image_token], image=numpy.empty(0))
            instruct.image_encoder = lambda chunk: placeholder
        if self._tokenizer.version < _TEXT_BESIDE_CALLS_VERSION:
            original = instruct.encode_assistant_message
            instruct.encode_assistant_message = partial(self._encode_text_then_calls, original)
        return instruct.encode_instruct(request).tokens, texts

    def _encode_text_then_calls(
        self, encode: Any, message: AssistantMessage, is_before_last_user_message: bool
    ) -> Any:
        """Encode a message that has both text and calls as later versions do: the text first."""
        if not (message.content and message.tool_calls):
            return encode(message, is_before_last_user_message)
        only_text = AssistantMessage(content=message.content, prefix=True)
        only_calls = message.model_copy(update={"content": None})
        text_ids = encode(only_text, is_before_last_user_message)
        call_ids = encode(only_calls, is_before_last_user_message)
        return text_ids + (call_ids or [self._tokenizer.end_token])
