"""Reads the items of a request's `input`, and reduces each to what a prompt needs of it."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from callgate_router.apis.body import check_nesting, convert
from callgate_router.apis.content import (
    MAX_QUOTED_TYPE_LENGTH,
    Content,
    join_parts,
    unreadable_part,
)
from callgate_router.apis.responses.tool_mapping import TOOL_SEARCH, tool_names
from callgate_router.apis.serializer import Json
from callgate_router.core.errors import RequestError
from callgate_router.core.request import ImagePart, Parts

CALL_TYPES = ("function_call", "custom_tool_call")
RESULT_TYPES = ("function_call_output", "custom_tool_call_output")
_TOOL_SEARCH_TYPES = ("additional_tools", "tool_search_call", "tool_search_output")
# Any other item whose type ends like this belongs to a tool that OpenAI defines or runs.
_HOSTED_TYPE_SUFFIXES = (
    "_call",
    "_call_output",
    "program",
    "program_output",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
)


class Item(Struct, frozen=True, omit_defaults=True):
    """An item of a conversation: a message, reasoning, a call, a result or newly loaded tools.

    Stored responses hold these, so the fields' names and defaults must not change.
    """

    type: str
    text: str = ""  # For a function call, its arguments. For a custom tool's call, its raw input.
    role: Literal["system", "developer", "user", "assistant"] = "assistant"
    call_id: str = ""
    name: str = ""
    namespace: str | None = None
    incomplete: bool = False  # Whether this is a call that was cut or malformed.
    tools: list[Json] = []  # The tools that this item makes available to the model.
    parts: Parts = ()  # As in a `Turn`.


class _ContentPart(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_ContentPart]


class _Reasoning(Struct):
    summary: list[_ContentPart] | None = None
    content: list[_ContentPart] | None = None


class _Call(Struct):
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str = ""
    input: str = ""


class _Result(Struct):
    call_id: str
    output: str | list[_ContentPart] | None = None


class _ToolSearch(Struct):
    call_id: str | None = None
    arguments: Any = None
    tools: list[Json] = []


def type_of(raw_item: Json) -> str:
    """Return an item's type. A client may leave it out of a message or of a reference."""
    if declared_type := raw_item.get("type"):
        return str(declared_type)
    if "id" in raw_item and "role" not in raw_item:
        return "item_reference"
    return "message"


def read_item(raw_item: Json, param: str) -> Item | None:
    """Validate and reduce an item. Return None if it holds nothing for the model."""
    item_type = type_of(raw_item)
    if item_type == "message":
        return _read_message(raw_item, param)
    if item_type == "reasoning":
        return _read_reasoning(raw_item, param)
    if item_type in CALL_TYPES:
        return _read_call(item_type, raw_item, param)
    if item_type in RESULT_TYPES:
        return _read_result(item_type, raw_item, param)
    if item_type in _TOOL_SEARCH_TYPES:
        return _read_tool_search(item_type, raw_item, param)
    if item_type.endswith(_HOSTED_TYPE_SUFFIXES):
        return None
    message = f"`{param}` has type {item_type[:MAX_QUOTED_TYPE_LENGTH]!r}, which is not supported."
    raise RequestError(message, param, code="unsupported_value")


def _read_message(raw_item: Json, param: str) -> Item:
    message = convert(raw_item, _Message, param)
    text, parts = _read_content(message.content, f"{param}.content", is_tool_result=False)
    return Item("message", text, role=message.role, parts=parts)


def _read_reasoning(raw_item: Json, param: str) -> Item:
    reasoning = convert(raw_item, _Reasoning, param)
    parts = reasoning.content or reasoning.summary or ()
    return Item("reasoning", "\n".join(part.text or "" for part in parts))


def _read_call(item_type: str, raw_item: Json, param: str) -> Item:
    call = convert(raw_item, _Call, param)
    return Item(
        type=item_type,
        text=call.arguments or call.input,
        call_id=call.call_id,
        name=call.name,
        namespace=call.namespace,
        incomplete=_is_incomplete(raw_item),
    )


def _read_result(item_type: str, raw_item: Json, param: str) -> Item:
    result = convert(raw_item, _Result, param)
    text, parts = _read_content(result.output or "", f"{param}.output", is_tool_result=True)
    return Item(item_type, text, call_id=result.call_id, parts=parts)


def _read_tool_search(item_type: str, raw_item: Json, param: str) -> Item:
    """Read a search for tools, or its output, as an ordinary function call or result.

    A search that OpenAI ran has no call id. The model sees no call for it, only the tools found.
    """
    check_nesting(raw_item, param)
    search = convert(raw_item, _ToolSearch, param)
    found_names = tool_names(search.tools, f"{param}.tools")
    if not search.call_id:
        return Item("additional_tools", tools=search.tools)
    if item_type == "tool_search_call":
        return Item(
            type="function_call",
            text=msgspec.json.encode(search.arguments).decode(),
            call_id=search.call_id,
            name=TOOL_SEARCH,
            incomplete=_is_incomplete(raw_item),
        )
    if found_names:
        text = f"These tools can now be called: {', '.join(found_names)}."
    else:
        text = "No tool was found."
    return Item(type="function_call_output", text=text, call_id=search.call_id, tools=search.tools)


def _is_incomplete(raw_item: Json) -> bool:
    return raw_item.get("status") == "incomplete"


def _read_content(content: str | list[_ContentPart], param: str, is_tool_result: bool) -> Content:
    if isinstance(content, str):
        return Content(content)
    return join_parts(
        _read_part(part, f"{param}[{index}]", is_tool_result) for index, part in enumerate(content)
    )


def _read_part(part: _ContentPart, param: str, is_tool_result: bool) -> str | ImagePart:
    if part.type == "input_image":
        return ImagePart(part.image_url or "", param)
    text = part.refusal or part.text
    return unreadable_part(part.type, param, is_tool_result) if text is None else text
