"""Function, custom, namespaced and search tools as the plain functions that a model knows, and the way back."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from callgate_router.apis.body import MAX_TOOLS, convert
from callgate_router.apis.tools import ToolName, function_tool
from callgate_router.apis.wire import Json
from callgate_router.errors import RequestError

INPUT = "input"  # The one parameter of a custom tool.
SEARCH = "tool_search"  # The type, and the name, of the tool with which a client loads more tools.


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
    kind: str = "function"


class Toolbox:
    """A tool keeps its own name, which is the easiest for a model, unless another has the same."""

    def __init__(self, declared: list[Json], loaded: dict[str, list[Json]]) -> None:
        """`loaded` has the tools that came in the input, by their place. These may repeat one that is there."""
        found = list(_listed("tools", declared, None))
        known = {(tool.name, group and group.name) for _, tool, group in found}
        for place, tool, group in (each for at, tools in loaded.items() for each in _listed(at, tools, None)):
            if (key := (tool.name, group and group.name)) not in known:
                known.add(key)
                found.append((place, tool, group))
        if len(found) > MAX_TOOLS:
            raise RequestError(f"`tools` has more than {MAX_TOOLS} tools.", "tools")
        uses = Counter(tool.name for _, tool, _ in found)
        self.functions: list[Json] = []
        self.schema_params = tuple(f"{place}.parameters" for place, _, _ in found)
        self._offered: dict[tuple[str, str | None], str] = {}
        self._addresses: dict[str, Address] = {}
        for _, tool, group in found:
            address = Address(tool.name, group.name if group else None, tool.type)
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


def names_in(tools: list[Json], place: str) -> list[str]:
    return [tool.name for _, tool, _ in _listed(place, tools, None)]


def _listed(place: str, tools: list[Json], group: Tool | None) -> Iterator[tuple[str, Tool, Tool | None]]:
    return (each for number, tool in enumerate(tools) for each in _flattened(f"{place}[{number}]", tool, group))


def _flattened(place: str, given: Json, group: Tool | None) -> Iterator[tuple[str, Tool, Tool | None]]:
    """Tools of other types are those that OpenAI runs or defines, and are left out."""
    kind = given.get("type")
    if not isinstance(kind, str):
        raise RequestError(f"`{place}.type` is required.", f"{place}.type", code="missing_required_parameter")
    if kind in ("function", "custom"):
        yield place, convert(given, Tool, place), group
    elif kind == SEARCH and given.get("execution") == "client":
        yield place, convert(given | {"name": SEARCH}, Tool, place), group
    elif kind == "namespace" and not group:
        group = convert(given, Tool, place)
        yield from _listed(f"{place}.tools", group.tools, group)


def _function(name: str, tool: Tool, group: Tool | None) -> Json:
    description = tool.description
    if group:  # Its first tool carries what is said of them all.
        about = group.description if group.tools[0].get("name") == tool.name else None
        description = f"(In {group.name}{f': {about}' if about else '.'}) {description or ''}".rstrip()
    if tool.type != "custom":
        return function_tool(name, description, tool.parameters, tool.strict)
    about = "The tool's whole input, as raw text."
    if tool.format and tool.format.definition:
        about += f" It must match this {tool.format.syntax} grammar:\n{tool.format.definition}"
    schema = {"type": "object", "properties": {INPUT: {"type": "string", "description": about}}, "required": [INPUT]}
    return function_tool(name, description, schema)
