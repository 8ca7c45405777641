"""A conversation as the ids that mistral-common gives it. There is no template, and no text becomes a control token."""

import re
from copy import copy
from functools import partial
from typing import Any

import msgspec
from mistral_common.exceptions import MistralCommonException
from mistral_common.protocol.instruct.chunk import TextChunk, ThinkChunk
from mistral_common.protocol.instruct.messages import AssistantMessage, SystemMessage, ToolMessage, UserMessage
from mistral_common.protocol.instruct.normalize import get_normalizer
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.tool_calls import FunctionCall, Tool, ToolCall
from mistral_common.protocol.instruct.validator import ValidationMode, get_validator
from msgspec.structs import replace

from callgate_router.errors import RequestError, unsupported
from callgate_router.ids import Ids, join, pack
from callgate_router.prompts import history
from callgate_router.prompts.messages import arguments_of
from callgate_router.request import Conversation, Thinking, Turn
from callgate_router.tokenizers.cache import IdCache
from callgate_router.tokenizers.mistral import MistralTokenizer

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")


class MistralPrompter:
    def __init__(self, tokenizer: MistralTokenizer, cache: IdCache) -> None:
        self._tokenizer = tokenizer
        self._cache = cache
        reference = tokenizer.reference
        # By whether a reply is to follow, which rules out an assistant's whole turn at the end.
        modes = {True: ValidationMode.test, False: ValidationMode.agnostic}
        self._validators: dict[bool, Any] = {key: get_validator(reference.version, mode) for key, mode in modes.items()}
        self._normalizer: Any = get_normalizer(reference.version, reference.model_settings_builder)
        # Models before v7 write text beside calls too, and clients send it back.
        for judge in (*self._validators.values(), self._normalizer):
            judge._allow_tool_call_and_content = True
        self._thinks = tokenizer.version >= 13 and "[THINK]" in tokenizer.controls

    def encode(self, conversation: Conversation, scope: str | None) -> Ids:
        self._check(conversation)
        try:
            request: Any = ChatCompletionRequest(
                messages=self._messages(conversation),
                tools=[Tool.from_openai(tool) for tool in conversation.tools] or None,
                reasoning_effort=self._effort(conversation.thinking),  # type: ignore[arg-type]
            )
            validator = self._validators[conversation.add_generation_prompt]
            validator.validate_messages(request.messages)
            for tool in request.tools or ():  # Only the name. Checking the schema would cost more than all the rest.
                validator._validate_function_call(tool.function)
            return self._ids(self._normalizer.from_chat_completion_request(request), scope)
        except (MistralCommonException, ValueError) as error:
            raise RequestError(
                f"Mistral's tokenizer refused the conversation: {str(error)[:1000]}", "messages"
            ) from None

    def _check(self, conversation: Conversation) -> None:
        """Variables for a template have no meaning here, and a template too ignores those that it does not know."""
        by = f"version {self._tokenizer.version} of Mistral's tokenizer"
        if conversation.tools and self._tokenizer.version == 1:
            raise unsupported("tools", by)
        if (thinking := conversation.thinking) and thinking.on and thinking.required and self._tokenizer.version < 15:
            raise unsupported("reasoning_effort", by)
        if "documents" in conversation.template_arguments:
            raise unsupported("documents", by)

    def _effort(self, thinking: Thinking | None) -> str | None:
        if not thinking or self._tokenizer.version < 15:
            return None
        if thinking.required:
            return thinking.effort
        wanted = [thinking.effort, "high"] if thinking.on else ["none"]
        builder = self._tokenizer.reference.model_settings_builder
        known = builder.reasoning_effort.values if builder and builder.reasoning_effort else ()
        return next((effort for effort in wanted if effort in known), None)

    def _messages(self, conversation: Conversation) -> list[Any]:
        turns = [turn for turn in conversation.turns if turn.role != "assistant" or turn.content or turn.calls]
        turns = history.with_short_ids(history.with_one_opening(turns, knows_developer=False))
        for place in history.late_instructions(turns):
            # Before v7 it would be moved. From then on it is allowed only beside the user's turns.
            neighbours = [turn.role for turn in turns[place - 1 : place + 2 : 2]]
            if self._tokenizer.version < 7 or neighbours != ["user", "user"]:
                turns[place] = replace(turns[place], role="user")
        messages = [self._message(turn) for turn in turns]
        if conversation.continue_final_message and conversation.turns[-1].content:
            if not isinstance(messages[-1], AssistantMessage):
                raise RequestError("Only an assistant's message can be continued.", "continue_final_message")
            messages[-1].prefix = True
        return messages

    def _message(self, turn: Turn) -> Any:
        match turn.role:
            case "user":
                return UserMessage(content=turn.content)
            case "tool":
                return ToolMessage(content=turn.content, tool_call_id=turn.call_id, name=turn.name)
            case "assistant":
                return self._assistant(turn)
            case _:
                return SystemMessage(content=turn.content)

    def _assistant(self, turn: Turn) -> AssistantMessage:
        content: Any = turn.content or None
        if turn.reasoning and self._thinks:
            content = [ThinkChunk(thinking=turn.reasoning), *([TextChunk(text=content)] if content else [])]
        calls = [
            ToolCall(
                id=call.id,
                function=FunctionCall(
                    name=_NOT_IN_NAMES.sub("_", call.name)[:64] or "_",  # The model may have made it up.
                    arguments=msgspec.json.encode(arguments_of(call)).decode(),
                ),
            )
            for call in turn.calls
        ]
        return AssistantMessage(content=content, tool_calls=calls or None)

    def _ids(self, request: Any, scope: str | None) -> Ids:
        """mistral-common lays the prompt out with a negative number for each text, and the cache fills those in."""
        texts: list[str] = []

        def note(text: str, bos: bool, eos: bool) -> list[int]:
            texts.append(text)
            return [reference.bos_id] * bos + [-len(texts)] + [reference.eos_id] * eos

        reference = self._tokenizer.reference
        instruct = copy(self._tokenizer.instruct)
        instruct.tokenizer = copy(reference)
        instruct.tokenizer.encode = note
        instruct.decode = lambda *arguments, **options: ""  # It would decode its own result, for debugging.
        if self._tokenizer.version < 7:
            instruct.encode_assistant_message = partial(self._text_then_calls, instruct.encode_assistant_message)
        layout = instruct.encode_instruct(request).tokens
        encoded = self._cache.ids(texts, scope, lambda new: [self._tokenizer.encode(text) for text in new])
        return join([encoded[-id - 1] if id < 0 else pack([id]) for id in layout])

    def _text_then_calls(self, encode: Any, message: AssistantMessage, is_before_last_user_message: bool) -> Any:
        """As later versions write it."""
        if not (message.content and message.tool_calls):
            return encode(message, is_before_last_user_message)
        text = encode(AssistantMessage(content=message.content, prefix=True), is_before_last_user_message)
        calls = encode(message.model_copy(update={"content": None}), is_before_last_user_message)
        return text + (calls or [self._tokenizer.end_token])
