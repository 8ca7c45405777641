"""Tools, and the choice among them, as the neutral request has them."""

from collections import Counter
from typing import Annotated, Any

from msgspec import Meta

from callgate_router.apis.body import MAX_TOOLS
from callgate_router.errors import RequestError, suggest
from callgate_router.request import ToolChoice

Tools = Annotated[list[dict[str, Any]], Meta(max_length=MAX_TOOLS)]
ToolName = Annotated[str, Meta(min_length=1)]


def function_tool(
    name: str, description: str | None, parameters: dict[str, Any] | None, strict: bool | None = None
) -> dict[str, Any]:
    fields = {"name": name, "description": description, "parameters": parameters, "strict": strict or None}
    return {"type": "function", "function": {key: value for key, value in fields.items() if value is not None}}


def check_choice(mode: ToolChoice, allowed: list[str], declared: list[str]) -> None:
    if repeated := [name for name, count in Counter(declared).items() if count > 1]:
        raise RequestError(f"`tools` has the name {repeated[0][:100]!r} more than once.", "tools")
    if mode == "required" and not declared:
        raise RequestError("`tool_choice` asks for a call, and there are no `tools`.", "tool_choice")
    if unknown := set(allowed) - set(declared):
        name = min(unknown)[:100]
        hint = suggest(name, (each[:100] for each in declared))
        raise RequestError(f"`tool_choice` names {name!r}, which is not in `tools`{hint or '.'}", "tool_choice")
