"""Translates the messages of a Chat Completions request to neutral turns."""

from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from callgate_router.apis.body import convert, missing_parameter
from callgate_router.apis.content import Content, join_parts, unreadable_part
from callgate_router.core.request import ImagePart, Parts, PastCall, Turn


class ThinkingText(Struct):
    """A piece of a `thinking` part, as Mistral's clients write it."""

    text: str = ""


class ImageUrl(Struct):
    """The `image_url` of a part. Its `detail` is ignored, since the model's processor decides."""

    url: str = ""


class ContentPart(Struct):
    """A part of a message's content, of any type."""

    type: str
    text: str | None = None
    refusal: str | None = None
    thinking: str | list[ThinkingText] | None = None
    image_url: str | ImageUrl | None = None


class CalledFunction(Struct):
    """The name and arguments of a call. The arguments may be JSON text or an object."""

    name: str
    arguments: str | dict[str, Any] | None = None


class ToolCall(Struct):
    """A call that the assistant made earlier in the conversation."""

    function: CalledFunction
    id: str | None = None


class Message(Struct):
    """An entry of `messages`. Clients send reasoning back under either of two names."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None
    name: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    # The older form of a call. It has no id, and its result has the role "function".
    function_call: dict[str, Any] | None = None


def to_turns(messages: list[Message]) -> list[Turn]:
    """Return one turn for each message."""
    return [_turn(message, index) for index, message in enumerate(messages)]


def _turn(message: Message, index: int) -> Turn:
    if message.role == "function":
        message = replace(message, role="tool", tool_call_id="")
    if message.function_call and not message.tool_calls:
        function = convert(
            message.function_call, CalledFunction, f"messages[{index}].function_call"
        )
        message = replace(message, tool_calls=[ToolCall(function)])
    assert message.role != "function"
    content = message.content
    reasoning = message.reasoning or message.reasoning_content or ""
    if message.role == "assistant" and isinstance(content, list):
        thoughts = [_thought(part) for part in content if part.type == "thinking"]
        reasoning = reasoning or "\n".join(thoughts)
    parts: Parts = ()
    if not isinstance(content, str):
        content, parts = _read_parts(content, message.role, param=f"messages[{index}].content")
    return Turn(
        role=message.role,
        content=content,
        reasoning=reasoning,
        calls=tuple(map(_past_call, message.tool_calls)) if message.tool_calls else (),
        call_id=message.tool_call_id,
        name=message.name,
        parts=parts,
    )


def _read_parts(parts: list[ContentPart] | None, role: str, param: str) -> Content:
    if parts is None and role not in ("assistant", "tool"):
        raise missing_parameter(param)
    return join_parts(
        _read_part(part, role, f"{param}[{index}]")
        for index, part in enumerate(parts or ())
        if not (role == "assistant" and part.type == "thinking")
    )


def _read_part(part: ContentPart, role: str, param: str) -> str | ImagePart:
    if part.type in ("image_url", "input_image", "image"):
        url = part.image_url.url if isinstance(part.image_url, ImageUrl) else part.image_url
        return ImagePart(url or "", param)
    text = part.refusal if part.type == "refusal" else part.text
    if text is None:
        return unreadable_part(part.type, param, is_tool_result=role == "tool")
    return text


def _thought(part: ContentPart) -> str:
    if isinstance(part.thinking, list):
        return "".join(piece.text for piece in part.thinking)
    return part.thinking or part.text or ""


def _past_call(call: ToolCall) -> PastCall:
    arguments = call.function.arguments or ""
    if not isinstance(arguments, str):
        arguments = msgspec.json.encode(arguments).decode()
    return PastCall(call.id or "", call.function.name, arguments)
