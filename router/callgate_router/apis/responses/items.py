"""Input items as turns."""

from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from callgate_router.apis.body import check_nesting, convert
from callgate_router.apis.content import text_of
from callgate_router.apis.responses.toolbox import INPUT, SEARCH, Toolbox, names_in
from callgate_router.apis.wire import Json
from callgate_router.errors import RequestError
from callgate_router.request import PastCall, Turn

_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_HOSTED = (
    "_call",
    "_call_output",
    "program",
    "program_output",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
)


class Item(Struct, frozen=True, omit_defaults=True):
    """All that a prompt needs of an item. Stored responses hold these."""

    type: str
    text: str = ""  # Or a call's arguments, or its raw input.
    role: Literal["system", "developer", "user", "assistant"] = "assistant"
    call_id: str = ""
    name: str = ""
    namespace: str | None = None
    incomplete: bool = False
    tools: list[Json] = []  # Those that it loads.


class _Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Part]


class _Reasoning(Struct):
    summary: list[_Part] | None = None
    content: list[_Part] | None = None


class _Call(Struct):
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str = ""
    input: str = ""


class _Result(Struct):
    call_id: str
    output: str | list[_Part] | None = None


class _Search(Struct):
    call_id: str | None = None
    arguments: Any = None
    tools: list[Json] = []


def kind_of(given: Json) -> str:
    return str(given.get("type") or ("message" if "role" in given or "id" not in given else "item_reference"))


def read_item(given: Json, place: str) -> Item | None:
    """None for one that holds nothing for the model."""
    kind, incomplete = kind_of(given), given.get("status") == "incomplete"
    if kind == "message":
        message = convert(given, _Message, place)
        return Item(kind, _text(message.content, f"{place}.content"), message.role)
    if kind == "reasoning":
        reasoning = convert(given, _Reasoning, place)
        return Item(kind, "\n".join(part.text or "" for part in reasoning.content or reasoning.summary or ()))
    if kind in _CALLS:
        call = convert(given, _Call, place)
        return Item(
            kind, call.arguments or call.input, "assistant", call.call_id, call.name, call.namespace, incomplete
        )
    if kind in _RESULTS:
        result = convert(given, _Result, place)
        return Item(kind, _text(result.output or "", f"{place}.output", is_result=True), call_id=result.call_id)
    if kind in ("additional_tools", "tool_search_call", "tool_search_output"):
        check_nesting(given, place)
        return _search_item(kind, convert(given, _Search, place), place, incomplete)
    if kind.endswith(_HOSTED):
        return None
    raise RequestError(f"`{place}` has type {kind[:40]!r}, which is not supported.", place, code="unsupported_value")


def _search_item(kind: str, search: _Search, place: str, incomplete: bool) -> Item:
    """To the model, a search for tools is a call like any other. One that OpenAI ran has no id, and only loads."""
    names = names_in(search.tools, f"{place}.tools")
    if not search.call_id:
        return Item("additional_tools", tools=search.tools)
    if kind == "tool_search_call":
        arguments = msgspec.json.encode(search.arguments).decode()
        return Item("function_call", arguments, call_id=search.call_id, name=SEARCH, incomplete=incomplete)
    text = f"These tools can now be called: {', '.join(names)}." if names else "No tool was found."
    return Item("function_call_output", text, call_id=search.call_id, tools=search.tools)


def turns_of(items: list[Item], toolbox: Toolbox) -> list[Turn]:
    """Neighbouring reasoning, text and calls of the assistant are the pieces of one output."""
    turns: list[Turn] = []
    run: list[Item] = []
    answered = {item.call_id for item in items if item.type in _RESULTS}
    for item in items:
        if item.incomplete and item.call_id not in answered:
            continue
        if item.role == "assistant" and item.type not in _RESULTS:
            run.append(item)
            continue
        turns += _assistant(run, toolbox)
        run = []
        turn = Turn(item.role, item.text)
        turns.append(replace(turn, role="tool", call_id=item.call_id) if item.type in _RESULTS else turn)
    return turns + _assistant(run, toolbox)


def _assistant(run: list[Item], toolbox: Toolbox) -> list[Turn]:
    text, reasoning = ("".join(item.text for item in run if item.type == kind) for kind in ("message", "reasoning"))
    calls = tuple(_call(item, toolbox) for item in run if item.type in _CALLS)
    return [Turn("assistant", text, reasoning, calls)] if text or reasoning or calls else []


def _call(item: Item, toolbox: Toolbox) -> PastCall:
    arguments = item.text if item.type == "function_call" else msgspec.json.encode({INPUT: item.text}).decode()
    return PastCall(item.call_id, toolbox.offered(item.name, item.namespace), arguments)


def _text(content: str | list[_Part], place: str, is_result: bool = False) -> str:
    if isinstance(content, str):
        return content
    return text_of(((part.type, part.refusal or part.text) for part in content), place, is_result)
