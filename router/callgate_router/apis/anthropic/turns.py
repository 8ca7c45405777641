"""Messages of content blocks as turns."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Literal

import msgspec
from msgspec import Struct

from callgate_router.apis.body import convert
from callgate_router.apis.content import not_text, text_of
from callgate_router.errors import RequestError
from callgate_router.request import PastCall, Turn

# Claude Code puts a value in this line that changes with every request, and would spoil the prefix cache.
_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:[^\n]*\n*")


class Block(Struct):
    type: str
    text: str | None = None
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    tool_name: str | None = None
    content: Any = None  # Its shape depends on the type.
    source: Any = None


class Message(Struct):
    role: Literal["user", "assistant", "system"]
    content: str | list[Block]


Placed = tuple[str, Block]


def turns_of(system: str | list[Block] | None, messages: list[Message]) -> list[Turn]:
    """Neighbouring messages of one role are one, as at Anthropic."""
    turns = _system(list(_placed(system or [], "system")))
    for role, run in groupby(enumerate(messages), lambda each: each[1].role):
        blocks = [each for index, message in run for each in _placed(message.content, f"messages[{index}].content")]
        turns += {"system": _system, "user": _user, "assistant": _assistant}[role](blocks)
    return turns


def _placed(content: str | list[Block], place: str) -> Iterator[Placed]:
    blocks = [Block("text", content)] if isinstance(content, str) else content
    return ((f"{place}[{number}]", block) for number, block in enumerate(blocks))


def _system(blocks: list[Placed]) -> list[Turn]:
    text = "\n".join(filter(None, (_BILLING_LINE.sub("", _required_text(*each)) for each in blocks)))
    return [Turn("system", text)] if text else []


def _user(blocks: list[Placed]) -> list[Turn]:
    results = [_result(place, block) for place, block in blocks if block.type == "tool_result"]
    texts = [
        # Claude Code puts a file that a tool has read beside the result.
        text_of([(block.type, _text(block))], place, True)
        if results and block.type == "document"
        else _required_text(place, block)
        for place, block in blocks
        if block.type != "tool_result"
    ]
    return [*results, Turn("user", "\n".join(texts))] if texts or not results else results


def _result(place: str, block: Block) -> Turn:
    place += ".content"
    if not isinstance(content := block.content or "", str):
        content = text_of(((each.type, _text(each)) for each in convert(content, list[Block], place)), place, True)
    return Turn("tool", content, call_id=block.tool_use_id)


def _assistant(blocks: list[Placed]) -> list[Turn]:
    texts, thoughts, calls = [], [], []
    for place, block in blocks:
        if block.type == "thinking":
            thoughts.append(block.thinking)
        elif block.type == "tool_use":
            if not block.name:
                raise RequestError(f"`{place}.name` is required.", f"{place}.name", code="missing_required_parameter")
            arguments = block.input if isinstance(block.input, str) else msgspec.json.encode(block.input).decode()
            calls.append(PastCall(block.id, block.name, arguments))
        elif not block.type.endswith(("redacted_thinking", "_tool_use", "_tool_result")):  # Anthropic's own tools.
            texts.append(_required_text(place, block))
    return [Turn("assistant", "".join(texts), "".join(thoughts), tuple(calls))]  # The pieces of one output.


def _required_text(place: str, block: Block) -> str:
    if (text := _text(block)) is None:
        raise not_text(block.type, place)
    return text


def _text(block: Block) -> str | None:
    match block.type, block.source, block.content:
        case "tool_reference", _, _:
            return block.tool_name
        case "document", {"type": "text", "data": str(data)}, _:
            return data
        case "document", {"type": "content", "content": str(data)}, _:
            return data
        case "document", {"type": "content", "content": [*parts]}, _ if all(map(_is_text, parts)):
            return "\n".join(part["text"] for part in parts)
        case "search_result", str(source), [*parts] if all(isinstance(part, dict) for part in parts):
            return "\n".join([source, *(str(part.get("text", "")) for part in parts)])
    return block.text


def _is_text(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)
