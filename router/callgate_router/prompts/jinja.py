"""A conversation as the text that the model's chat template makes of it."""

from typing import Any

from msgspec.structs import replace

from callgate_parsers.derive.study import Study
from callgate_parsers.format import Format
from callgate_parsers.template import TemplateError
from callgate_router.errors import RequestError, unsupported
from callgate_router.ids import Ids
from callgate_router.prompts.encoder import PromptEncoder
from callgate_router.prompts.guard import Guard
from callgate_router.prompts.leniency import Wording, wordings
from callgate_router.prompts.messages import MessageWriter
from callgate_router.request import Conversation, Thinking

_RESERVED = ("messages", "tools", "chat_template", "add_generation_prompt")
_CONTINUE_HERE = "callgateContinuesHere"


class Renderer:
    def __init__(self, study: Study, format: Format, guard: Guard) -> None:
        self.study = study
        self._template = study.template
        self._writer = MessageWriter(study, format, guard)
        self._guard = guard

    def render(self, conversation: Conversation) -> str:
        if conversation.tools and not self.study.shows_tools:
            raise RequestError("This model's chat template does not render tools.", "tools")
        try:
            return self._text(conversation)
        except RequestError:
            if not (thinking := conversation.thinking) or thinking.required or not thinking.effort:
                raise
            return self._text(replace(conversation, thinking=Thinking(thinking.on)))  # Some know only a few efforts.

    def _text(self, conversation: Conversation) -> str:
        turns = self._writer.turns(conversation.turns, conversation.may_regroup)
        if not conversation.continue_final_message:
            return self._first_accepted(replace(conversation, turns=turns))
        turns = [*turns[:-1], replace(turns[-1], content=turns[-1].content + _CONTINUE_HERE)]
        text, found, _ = self._first_accepted(replace(conversation, turns=turns)).rpartition(_CONTINUE_HERE)
        if not found:
            raise RequestError("The chat template leaves the final message out.", "continue_final_message")
        return text

    def _first_accepted(self, conversation: Conversation) -> str:
        arguments = self._arguments(conversation)
        tools = [self._guard.json(tool) for tool in conversation.tools] or None
        refusal = None
        first = Wording(conversation.turns, self._writer.strangers(conversation.turns), tools)
        for wording in wordings(first, conversation.may_regroup):
            messages = self._writer.messages(wording.turns, wording.strangers)
            try:
                return self._template.render(messages, wording.tools, conversation.add_generation_prompt, arguments)
            except TemplateError as error:
                refusal = refusal or self._guard.lift(str(error))[:1000]
        raise RequestError(f"The chat template refused the conversation: {refusal}", "messages")

    def _arguments(self, conversation: Conversation) -> dict[str, Any]:
        for key in _RESERVED:
            if key in conversation.template_arguments:
                raise RequestError(f"`chat_template_kwargs` cannot set `{key}`.", "chat_template_kwargs")
        asked: dict[str, Any] = self._guard.json(conversation.template_arguments)
        return self._settings(conversation.thinking) | asked

    def _settings(self, thinking: Thinking | None) -> dict[str, Any]:
        if not thinking:
            return {}
        settings: dict[str, Any] = {"enable_thinking": thinking.on, "thinking": thinking.on}
        if thinking.effort:
            settings["reasoning_effort"] = thinking.effort
        if thinking.on and thinking.required and not settings.keys() & self._template.variables:
            raise unsupported("reasoning_effort", "this model's chat template")
        return settings


class JinjaPrompter:
    """Some models have one template for plain chat and another for tools."""

    def __init__(self, plain: Renderer, for_tools: Renderer, encoder: PromptEncoder) -> None:
        self._plain = plain
        self._for_tools = for_tools
        self._encoder = encoder

    def encode(self, conversation: Conversation, scope: str | None) -> Ids:
        renderer = self._for_tools if conversation.tools else self._plain
        return self._encoder.encode(renderer.render(conversation), scope)
