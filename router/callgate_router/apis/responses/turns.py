"""Translates the items of a conversation to neutral turns."""

from itertools import groupby

import msgspec

from callgate_router.apis.responses.items import CALL_TYPES, RESULT_TYPES, Item
from callgate_router.apis.responses.tool_mapping import CUSTOM_INPUT_PARAMETER, ToolMapping
from callgate_router.core.request import Parts, PastCall, Turn


def to_turns(items: list[Item], tool_mapping: ToolMapping) -> list[Turn]:
    """Translate a conversation. An incomplete call is left out, unless the client answered it.

    The assistant's consecutive reasoning, text and calls are the pieces of one output of the model,
    so they become one turn.
    """
    answered_ids = {item.call_id for item in items if item.type in RESULT_TYPES}
    kept_items = (item for item in items if not item.incomplete or item.call_id in answered_ids)
    turns: list[Turn] = []
    for is_model_output, group in groupby(kept_items, _is_model_output):
        if is_model_output:
            turns += _assistant_turns(list(group), tool_mapping)
        else:
            turns += map(_client_turn, group)
    return turns


def _is_model_output(item: Item) -> bool:
    # Only a message has a role of its own. Every other item has the default, "assistant".
    return item.role == "assistant" and item.type not in RESULT_TYPES


def _client_turn(item: Item) -> Turn:
    if item.type in RESULT_TYPES:
        return Turn("tool", item.text, call_id=item.call_id, parts=item.parts)
    return Turn(item.role, item.text, parts=item.parts)


def _assistant_turns(items: list[Item], tool_mapping: ToolMapping) -> list[Turn]:
    """Return one turn that holds all these items, or no turn if they are empty."""
    text = "".join(item.text for item in items if item.type == "message")
    reasoning = "".join(item.text for item in items if item.type == "reasoning")
    calls = tuple(_past_call(item, tool_mapping) for item in items if item.type in CALL_TYPES)
    parts: Parts = ()
    if any(item.parts for item in items):
        messages = [item for item in items if item.type == "message"]
        parts = tuple(part for item in messages for part in item.parts or (item.text,))
    if not (text or reasoning or calls or parts):
        return []
    return [Turn(role="assistant", content=text, reasoning=reasoning, calls=calls, parts=parts)]


def _past_call(item: Item, tool_mapping: ToolMapping) -> PastCall:
    if item.type == "function_call":
        arguments = item.text
    else:
        arguments = msgspec.json.encode({CUSTOM_INPUT_PARAMETER: item.text}).decode()
    name = tool_mapping.function_name(item.name, item.namespace)
    return PastCall(item.call_id, name, arguments)
