"""Mistral's prompt builder, wrapped as a chat template."""

import json
import sys
from collections.abc import Sequence

from callgate_parsers.templates.template import Json, Template, TemplateError
from callgate_router.core.errors import RequestError
from callgate_router.core.request import Conversation, PastCall, Turn
from callgate_router.models.prompts import PromptBuilder
from callgate_router.models.tokenizers import Tokenizer


class MistralTemplate(Template):
    """Renders messages by encoding them and decoding the ids.

    Requests never use it. It lets a Mistral model's format be derived and proven like any other.
    """

    def __init__(self, prompt_builder: PromptBuilder, tokenizer: Tokenizer) -> None:
        super().__init__("")
        self._prompt_builder = prompt_builder
        self._pieces = tokenizer.pieces

    def render(
        self,
        messages: Sequence[Json],
        tools: Sequence[Json] | None = None,
        add_generation_prompt: bool = True,
        arguments: Json | None = None,
    ) -> str:
        conversation = Conversation(
            turns=[_turn(message) for message in messages],
            tools=[dict(tool) for tool in tools or ()],
            add_generation_prompt=add_generation_prompt,
        )
        try:
            ids = self._prompt_builder.encode(conversation, scope=None, max_tokens=sys.maxsize)
        except RequestError as error:
            raise TemplateError(error.message) from None
        return b"".join(self._pieces[id] for id in ids).decode()


def _turn(message: Json) -> Turn:
    if isinstance(message["content"], list):
        raise TemplateError("content must be a string")
    return Turn(
        role=message["role"],
        content=message["content"] or "",
        reasoning=message.get("reasoning", ""),
        calls=tuple(_past_call(call) for call in message.get("tool_calls", ())),
        call_id=message.get("tool_call_id"),
    )


def _past_call(call: Json) -> PastCall:
    function = call["function"]
    return PastCall(call["id"], function["name"], json.dumps(function["arguments"]))
