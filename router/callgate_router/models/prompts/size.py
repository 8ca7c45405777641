"""Refusing a prompt that is far too large, before any work is done on it."""

import msgspec

from callgate_router.apis.body import MAX_MESSAGES
from callgate_router.core import json_size
from callgate_router.core.errors import too_large
from callgate_router.core.request import Conversation, Prompt, Turn
from callgate_router.models.prompts.arguments import arguments_text
from callgate_router.models.tokenizers.windows import PromptTooLong

# The limit is generous, since templates leave some text out, such as earlier reasoning.
_ALWAYS_ALLOWED_CHARACTERS = 2**22
_MAX_CHARACTERS_PER_TOKEN = 8
_USUAL_CHARACTERS_PER_TOKEN = 4


def check_size(prompt: Prompt, max_tokens: int) -> None:
    """Raise `PromptTooLong` if the prompt has far more text than `max_tokens` can hold."""
    characters = _characters(prompt) if isinstance(prompt, Conversation) else len(prompt.content)
    if characters > max(_ALWAYS_ALLOWED_CHARACTERS, _MAX_CHARACTERS_PER_TOKEN * max_tokens):
        raise PromptTooLong(f"{characters} characters", characters // _USUAL_CHARACTERS_PER_TOKEN)
    if isinstance(prompt, Conversation) and characters > json_size.MAX_OBJECTS:
        _check_arguments(prompt)


def check_added_turns(sent: list[Turn], reshaped: list[Turn]) -> None:
    """Refuse a history that reshaping made longer than a client may send one.

    A template's work can grow with the square of the number of messages.
    """
    if len(reshaped) > max(len(sent), MAX_MESSAGES):
        message = (
            f"For this model's chat template, the calls need more than {MAX_MESSAGES} messages."
        )
        raise too_large(message, "messages")


def _characters(conversation: Conversation) -> int:
    total = len(msgspec.json.encode((conversation.tools, conversation.template_arguments)))
    for turn in conversation.turns:
        total += len(turn.content) + len(turn.reasoning)
        total += len(turn.name or "") + len(turn.call_id or "")
        for call in turn.calls:
            total += len(call.id) + len(call.name) + len(call.arguments)
    return total


def _check_arguments(conversation: Conversation) -> None:
    """The arguments of past calls are JSON within the body's JSON, and are decoded too."""
    texts = [arguments_text(call) for turn in conversation.turns for call in turn.calls]
    # A quote that one call leaves open must not hide the values of the next.
    whole = filter(_is_json, texts)
    if json_size.has_too_many_values(",".join(whole).encode()):
        raise too_large(f"The calls' arguments have more than {json_size.LIMITS}.", "messages")


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)  # This builds no values.
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
