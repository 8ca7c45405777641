"""Function, custom and namespaced tools as the plain functions that a model knows, and the way back."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from callgate_router.apis.body import MAX_TOOLS, convert
from callgate_router.apis.tools import ToolName, function_tool
from callgate_router.apis.wire import Json
from callgate_router.errors import RequestError

INPUT = "input"  # The one parameter of a custom tool.


class InputFormat(Struct):
    syntax: str = ""
    definition: str = ""


class Tool(Struct):
    type: str
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None
    format: InputFormat | None = None
    tools: list[dict[str, Any]] = []


class Address(NamedTuple):
    """A tool as the client knows it."""

    name: str
    namespace: str | None = None
    custom: bool = False


class Toolbox:
    """A tool keeps its own name, which is the easiest for a model, unless another has the same."""

    def __init__(self, declared: list[tuple[str, Json]]) -> None:
        found = [each for place, tool in declared for each in _flattened(place, tool, None)]
        if len(found) > MAX_TOOLS:
            raise RequestError(f"`tools` has more than {MAX_TOOLS} tools.", "tools")
        uses = Counter(tool.name for _, tool, _ in found)
        self.functions: list[Json] = []
        self.schema_params = tuple(f"{place}.parameters" for place, _, _ in found)
        self._offered: dict[tuple[str, str | None], str] = {}
        self._addresses: dict[str, Address] = {}
        for _, tool, group in found:
            address = Address(tool.name, group.name if group else None, tool.type == "custom")
            name = f"{group.name.rstrip('_')}__{tool.name}" if group and uses[tool.name] > 1 else tool.name
            self.functions.append(_function(name, tool, group))
            self._offered[address[:2]] = name
            self._addresses[name] = address
            for joint in ("__", ".", "") if group else ():  # Models also join the names by themselves.
                self._addresses.setdefault(f"{address.namespace}{joint}{tool.name}", address)

    def offered(self, name: str, namespace: str | None) -> str:
        return self._offered.get((name, namespace), name)

    def address(self, called: str) -> Address:
        return self._addresses.get(called) or Address(called)


def _flattened(place: str, given: Json, group: Tool | None) -> Iterator[tuple[str, Tool, Tool | None]]:
    """Tools of other types are those that OpenAI runs or defines, and are left out."""
    kind = given.get("type")
    if not isinstance(kind, str):
        raise RequestError(f"`{place}.type` is required.", f"{place}.type", code="missing_required_parameter")
    if kind in ("function", "custom"):
        yield place, convert(given, Tool, place), group
    elif kind == "namespace" and not group:
        group = convert(given, Tool, place)
        for number, inner in enumerate(group.tools):
            yield from _flattened(f"{place}.tools[{number}]", inner, group)


def _function(name: str, tool: Tool, group: Tool | None) -> Json:
    description = f"(In {group.name}.) {tool.description or ''}".rstrip() if group else tool.description
    if tool.type == "function":
        return function_tool(name, description, tool.parameters, tool.strict)
    about = "The tool's whole input, as raw text."
    if tool.format and tool.format.definition:
        about += f" It must match this {tool.format.syntax} grammar:\n{tool.format.definition}"
    schema = {"type": "object", "properties": {INPUT: {"type": "string", "description": about}}, "required": [INPUT]}
    return function_tool(name, description, schema)
