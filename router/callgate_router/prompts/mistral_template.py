"""Mistral's encoder in the guise of a chat template, so that its format is derived and proven like any other."""

import json
from collections.abc import Sequence

from callgate_parsers.template import Json, Template, TemplateError
from callgate_router.errors import RequestError
from callgate_router.prompts import Prompter
from callgate_router.request import Conversation, PastCall, Turn
from callgate_router.tokenizers import Tokenizer


class EncoderTemplate(Template):
    def __init__(self, prompter: Prompter, tokenizer: Tokenizer) -> None:
        super().__init__("")
        self._prompter = prompter
        self._pieces = tokenizer.pieces

    def render(
        self,
        messages: Sequence[Json],
        tools: Sequence[Json] | None = None,
        add_generation_prompt: bool = True,
        arguments: Json | None = None,
    ) -> str:
        turns = [_turn(message) for message in messages]
        conversation = Conversation(turns, [*map(dict, tools or ())], add_generation_prompt=add_generation_prompt)
        try:
            ids = self._prompter.encode(conversation, None)
        except RequestError as error:
            raise TemplateError(error.message) from None
        return b"".join(self._pieces[id] for id in ids).decode()


def _turn(message: Json) -> Turn:
    if isinstance(message["content"], list):
        raise TemplateError("content must be a string")
    calls = tuple(
        PastCall(call["id"], call["function"]["name"], json.dumps(call["function"]["arguments"]))
        for call in message.get("tool_calls", ())
    )
    reasoning = message.get("reasoning", "")
    return Turn(message["role"], message["content"] or "", reasoning, calls, message.get("tool_call_id"))
