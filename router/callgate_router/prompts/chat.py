"""A conversation as the text that the model was trained on."""

from pathlib import Path
from typing import Any

import msgspec

from callgate_parsers.template import Template, TemplateError
from callgate_router.config.schema import ModelConfig
from callgate_router.errors import ConfigError, RequestError, unsupported
from callgate_router.prompts.tokenizer import Tokenizer
from callgate_router.request import Conversation, PastCall, Turn

_RESERVED = ("messages", "tools", "chat_template", "add_generation_prompt")
_CONTINUE_HERE = "callgateContinuesHere"


def load_template(config: ModelConfig, tokenizer: Tokenizer) -> Template | None:
    source = tokenizer.reference.chat_template
    if isinstance(source, dict):
        source = source.get("tool_use") or source.get("default")
    try:
        if chosen := config.chat_template:
            source = chosen if "{" in chosen else Path(chosen).read_text(encoding="utf-8-sig")
        return Template(source, tokenizer.reference.special_tokens_map) if source else None
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot load the chat template: {error}") from None


def render(template: Template, conversation: Conversation, defaults: dict[str, Any]) -> str:
    if conversation.tools and "tools" not in template.variables:
        raise RequestError("This model's chat template does not render tools.", "tools")
    for key in _RESERVED:
        if key in conversation.template_arguments:
            raise RequestError(f"`chat_template_kwargs` cannot set `{key}`.", "chat_template_kwargs")
    arguments = defaults | _effort(template, conversation.reasoning_effort) | conversation.template_arguments
    messages = [_message(turn) for turn in conversation.turns]
    if conversation.continue_final_message:
        messages[-1]["content"] += _CONTINUE_HERE
    try:
        text = template.render(messages, conversation.tools, conversation.add_generation_prompt, arguments)
    except TemplateError as error:
        raise RequestError(f"The chat template refused the conversation: {error}", "messages") from None
    if not conversation.continue_final_message:
        return text
    if _CONTINUE_HERE not in text:
        raise RequestError("The chat template leaves the final message out.", "continue_final_message")
    return text.rpartition(_CONTINUE_HERE)[0]


def _effort(template: Template, effort: str | None) -> dict[str, Any]:
    if effort is None:
        return {}
    settings = {"reasoning_effort": effort, "enable_thinking": effort != "none", "thinking": effort != "none"}
    if effort != "none" and not settings.keys() & template.variables:
        raise unsupported("reasoning_effort", "this model's chat template")
    return settings


def _message(turn: Turn) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "system" if turn.role == "developer" else turn.role, "content": turn.content}
    if turn.reasoning:
        message.update(reasoning=turn.reasoning, reasoning_content=turn.reasoning, thinking=turn.reasoning)
    if turn.calls:
        message["tool_calls"] = [_call(call) for call in turn.calls]
    if turn.call_id is not None:
        message["tool_call_id"] = turn.call_id
    if turn.name is not None:
        message["name"] = turn.name
    return message


def _call(call: PastCall) -> dict[str, Any]:
    try:
        arguments = msgspec.json.decode(call.arguments, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        arguments = {}  # A call that was cut must not fail every later turn.
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
