"""Builds tool definitions for the neutral request, and checks a `tool_choice` against them."""

from collections import Counter
from typing import Annotated, Any

from msgspec import Meta

from callgate_parsers.core.spelling import suggest
from callgate_router.apis.body import MAX_TOOLS
from callgate_router.core.errors import RequestError
from callgate_router.core.request import ToolChoice

Tools = Annotated[list[dict[str, Any]], Meta(max_length=MAX_TOOLS)]
ToolName = Annotated[str, Meta(min_length=1)]

_MAX_QUOTED_NAME_LENGTH = 100


def function_tool(
    *,
    name: str,
    description: str | None,
    parameters: dict[str, Any] | None,
    strict: bool | None = None,
) -> dict[str, Any]:
    """Return a tool in Chat Completions' shape, which chat templates expect, with no null field."""
    fields = {
        "name": name,
        "description": description,
        "parameters": parameters,
        "strict": strict or None,
    }
    function = {key: value for key, value in fields.items() if value is not None}
    return {"type": "function", "function": function}


def check_tool_choice(
    mode: ToolChoice,
    allowed: list[str],
    declared: list[str],
    params: tuple[str, str] = ("tools", "tool_choice"),
) -> None:
    """Refuse tools that share a name, and a choice that the declared tools cannot meet."""
    tools_param, choice_param = params
    for name, count in Counter(declared).items():
        if count > 1:
            message = f"`{tools_param}` has the name {_shorten(name)!r} more than once."
            raise RequestError(message, tools_param)
    if mode == "required" and not declared:
        message = f"`{choice_param}` asks for a call, and there are no `{tools_param}`."
        raise RequestError(message, choice_param)
    if undeclared := set(allowed) - set(declared):
        name = _shorten(min(undeclared))
        hint = suggest(name, map(_shorten, declared))
        message = f"`{choice_param}` names {name!r}, which is not in `{tools_param}`{hint or '.'}"
        raise RequestError(message, choice_param)


def _shorten(name: str) -> str:
    return name[:_MAX_QUOTED_NAME_LENGTH]
