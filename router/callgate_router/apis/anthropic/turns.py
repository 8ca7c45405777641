"""Translates Anthropic's messages, which are lists of content blocks, to neutral turns."""

import re
from itertools import groupby
from typing import Any, Literal

import msgspec
from msgspec import Struct

from callgate_router.apis.body import convert, missing_parameter
from callgate_router.apis.content import join_parts, unreadable_part
from callgate_router.core.errors import RequestError
from callgate_router.core.request import ImagePart, Parts, PastCall, Turn

# Claude Code begins its system prompt with this line. The line changes with every request, so it
# would spoil the prefix cache.
_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:[^\n]*\n*")
# Blocks whose type ends like this are left out: encrypted reasoning, and the calls and results of
# tools that Anthropic runs, such as `server_tool_use` and `web_search_tool_result`.
_SKIPPED_TYPE_SUFFIXES = ("redacted_thinking", "_tool_use", "_tool_result")


class ContentBlock(Struct):
    """A content block of any type. Each type uses only some of the fields."""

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
    """An entry of `messages`."""

    role: Literal["user", "assistant", "system"]
    content: str | list[ContentBlock]


_BlocksByParam = dict[str, ContentBlock]  # In order. An error names a block by its param.


def to_turns(system: str | list[ContentBlock] | None, messages: list[Message]) -> list[Turn]:
    """Translate a conversation. Consecutive messages of one role are merged, as Anthropic does."""
    turns = _system_turns(_blocks_by_param(system or [], "system"))
    for role, same_role in groupby(enumerate(messages), key=lambda entry: entry[1].role):
        blocks: _BlocksByParam = {}
        for index, message in same_role:
            blocks |= _blocks_by_param(message.content, f"messages[{index}].content")
        if role == "system":
            turns += _system_turns(blocks)
        elif role == "user":
            turns += _user_turns(blocks, last_message=f"messages[{index}].")
        else:
            turns.append(_assistant_turn(blocks))
    return turns


def _blocks_by_param(content: str | list[ContentBlock], param: str) -> _BlocksByParam:
    blocks = [ContentBlock("text", content)] if isinstance(content, str) else content
    return {f"{param}[{index}]": block for index, block in enumerate(blocks)}


def _system_turns(blocks: _BlocksByParam) -> list[Turn]:
    """Return one system turn, or none if there is no text."""
    texts = [_BILLING_LINE.sub("", _read_text(block, param)) for param, block in blocks.items()]
    content = "\n".join(text for text in texts if text)
    return [Turn("system", content)] if content else []


def _user_turns(blocks: _BlocksByParam, last_message: str) -> list[Turn]:
    """Return a turn for each tool result, and then one turn for the user's own content.

    `last_message` is how the params of the last of the merged messages begin.
    """
    results = [
        _tool_turn(block, param) for param, block in blocks.items() if block.type == "tool_result"
    ]
    own_parts: list[str | ImagePart] = []
    for param, block in blocks.items():
        if block.type == "image":
            is_earlier = not param.startswith(last_message)
            own_parts.append(ImagePart(_image_url(block), param, is_in_earlier_message=is_earlier))
        elif block.type != "tool_result":
            # Claude Code puts a file that a tool has read beside the tool's result. Like a part of
            # the result, it must not be refused.
            is_tool_result = bool(results) and block.type == "document"
            own_parts.append(_read_text(block, param, is_tool_result))
    if results and not own_parts:
        return results
    text, parts = join_parts(own_parts)
    return [*results, Turn("user", text, parts=parts)]


def _tool_turn(result: ContentBlock, param: str) -> Turn:
    content = result.content or ""
    parts: Parts = ()
    if not isinstance(content, str):
        content_param = f"{param}.content"
        blocks = _blocks_by_param(
            convert(content, list[ContentBlock], content_param), content_param
        )
        content, parts = join_parts(_result_part(block, param) for param, block in blocks.items())
    return Turn("tool", content, call_id=result.tool_use_id, parts=parts)


def _result_part(block: ContentBlock, param: str) -> str | ImagePart:
    if block.type == "image":
        return ImagePart(_image_url(block), param)
    return _read_text(block, param, is_tool_result=True)


def _image_url(block: ContentBlock) -> str:
    match block.source:
        case {"type": "base64", "data": str(data)}:
            return f"data:;base64,{data}"  # The data shows its format, and clients mislabel it.
        case {"type": "url", "url": str(url)}:
            return url
    return ""


def _assistant_turn(blocks: _BlocksByParam) -> Turn:
    texts = []
    thoughts = []
    calls = []
    for param, block in blocks.items():
        if block.type == "thinking":
            thoughts.append(block.thinking)
        elif block.type == "tool_use":
            calls.append(_past_call(block, param))
        elif not block.type.endswith(_SKIPPED_TYPE_SUFFIXES):
            texts.append(_read_text(block, param))
    # The blocks are pieces of one output of the model, so nothing is put between them.
    return Turn(
        role="assistant", content="".join(texts), reasoning="".join(thoughts), calls=tuple(calls)
    )


def _past_call(tool_use: ContentBlock, param: str) -> PastCall:
    if not tool_use.name:
        raise missing_parameter(f"{param}.name")
    arguments = tool_use.input
    if not isinstance(arguments, str):
        arguments = msgspec.json.encode(arguments).decode()
    return PastCall(tool_use.id, tool_use.name, arguments)


def _read_text(block: ContentBlock, param: str, is_tool_result: bool = False) -> str:
    if block.type == "image":
        raise RequestError(f"`{param}` is an image, which only a user's message can have.", param)
    text = _block_text(block)
    return unreadable_part(block.type, param, is_tool_result) if text is None else text


def _block_text(block: ContentBlock) -> str | None:
    """Return what a block says as plain text, or None if it has no text."""
    match block.type, block.source, block.content:
        case "tool_reference", _, _:
            return block.tool_name
        case "document", {"type": "text", "data": str(text)}, _:
            return text
        case "document", {"type": "content", "content": str(text)}, _:
            return text
        case "document", {"type": "content", "content": [*parts]}, _ if _all_have_text(parts):
            return "\n".join(part["text"] for part in parts)
        case "search_result", str(source), [*parts] if _all_are_objects(parts):
            texts = [str(part.get("text", "")) for part in parts]
            return "\n".join([source, *texts])
    return block.text


def _all_are_objects(parts: list[Any]) -> bool:
    return all(isinstance(part, dict) for part in parts)


def _all_have_text(parts: list[Any]) -> bool:
    return all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts)
