"""Writing turns as the messages of mistral-common."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from mistral_common.protocol.instruct.chunk import ImageURLChunk, TextChunk, ThinkChunk
from mistral_common.protocol.instruct.messages import (
    AssistantMessage,
    SystemMessage,
    ToolMessage,
    UserMessage,
)
from mistral_common.protocol.instruct.tool_calls import FunctionCall, ToolCall
from msgspec.structs import replace

from callgate_router.core.errors import RequestError
from callgate_router.core.request import Conversation, PastCall, Turn, count_leading_system_turns
from callgate_router.models.prompts import history
from callgate_router.models.prompts.arguments import decode_arguments
from callgate_router.models.prompts.image_marks import IMAGE_MARK, split_at_images
from callgate_router.models.prompts.results import attach_results, split_parallel_calls
from callgate_router.models.tokenizers.mistral import MistralTokenizer

# The first versions of the tokenizer that have each feature.
_PARALLEL_CALLS_VERSION = 3
_LATE_SYSTEM_VERSION = 7
_REASONING_VERSION = 13

_NOT_ALLOWED_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")
_MAX_NAME_LENGTH = 64


class MistralMessageWriter:
    """Turns a conversation into messages that one version of Mistral's tokenizer accepts."""

    def __init__(self, tokenizer: MistralTokenizer) -> None:
        self._version = tokenizer.version
        self._shows_reasoning = (
            tokenizer.version >= _REASONING_VERSION and "[THINK]" in tokenizer.control_tokens
        )

    def forms(self, turns: list[Turn]) -> Iterator[list[Turn]]:
        """Yield the turns, and then other forms to try if they are refused."""
        yield turns
        paired = attach_results(turns, add_missing=True)
        if paired != turns:
            yield paired
        if self._version < _PARALLEL_CALLS_VERSION:
            yield split_parallel_calls(paired)

    def messages(self, conversation: Conversation) -> list[Any]:
        turns = self._reshape(conversation.turns)
        if conversation.tools and all(turn.role != "user" for turn in turns):
            # The tools are written before the last user's turn, so there has to be one.
            turns.insert(count_leading_system_turns(turns), Turn("user"))
        messages = [self._message(turn) for turn in turns]
        if conversation.continue_final_message and conversation.turns[-1].content:
            if not isinstance(messages[-1], AssistantMessage):
                reason = "Only an assistant's message can be continued."
                raise RequestError(reason, "continue_final_message")
            messages[-1].prefix = True
        return messages

    def _reshape(self, turns: list[Turn]) -> list[Turn]:
        turns = [turn for turn in turns if turn.role != "assistant" or turn.content or turn.calls]
        turns = history.merge_leading_system_turns(turns, knows_developer=False)
        turns = history.use_short_ids(turns)
        for index in history.late_system_indexes(turns):
            if not self._allows_system_turn_at(index, turns):
                turns[index] = replace(turns[index], role="user")
        return turns

    def _allows_system_turn_at(self, index: int, turns: list[Turn]) -> bool:
        """Whether a late system turn can stay one.

        Early versions would move it. Later ones allow it only between two user turns.
        """
        if self._version < _LATE_SYSTEM_VERSION or index == len(turns) - 1:
            return False
        return turns[index - 1].role == turns[index + 1].role == "user"

    def _message(self, turn: Turn) -> Any:
        match turn.role:
            case "user":
                return UserMessage(content=_content(turn))
            case "tool":
                return ToolMessage(
                    content=_content(turn), tool_call_id=turn.call_id, name=turn.name
                )
            case "assistant":
                return self._assistant_message(turn)
            case _:
                return SystemMessage(content=turn.content)

    def _assistant_message(self, turn: Turn) -> AssistantMessage:
        content: Any = turn.content or None
        if turn.reasoning and self._shows_reasoning:
            content = [ThinkChunk(thinking=turn.reasoning)]
            if turn.content:
                content.append(TextChunk(text=turn.content))
        calls = [_tool_call(call) for call in turn.calls]
        return AssistantMessage(content=content, tool_calls=calls or None)


def _content(turn: Turn) -> Any:
    if IMAGE_MARK not in turn.content:
        return turn.content
    image: Any = ImageURLChunk(image_url="")
    return split_at_images(turn.content, lambda text: TextChunk(text=text), image)


def _tool_call(call: PastCall) -> ToolCall:
    # The model may have made up a name that mistral-common would refuse.
    name = _NOT_ALLOWED_IN_NAMES.sub("_", call.name)[:_MAX_NAME_LENGTH] or "_"
    arguments = msgspec.json.encode(decode_arguments(call)).decode()
    return ToolCall(id=call.id, function=FunctionCall(name=name, arguments=arguments))
