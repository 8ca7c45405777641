"""Maps the tools of the Responses API to the plain functions that a model knows, and back.

Besides functions, a client may declare custom tools, which take raw text, namespaces, which group
tools, and a tool search, which loads more tools during the conversation.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from callgate_router.apis.body import MAX_TOOLS, convert, missing_parameter
from callgate_router.apis.serializer import Json
from callgate_router.apis.tools import ToolName, function_tool
from callgate_router.core.errors import RequestError

CUSTOM_INPUT_PARAMETER = "input"  # The one parameter of the function that stands for a custom tool.
TOOL_SEARCH = "tool_search"  # The type of the search tool, and also the name of its function.

# A model may join a namespace to a tool's name by itself, with any of these between them.
_NAMESPACE_SEPARATORS = ("__", ".", "")


class CustomInputFormat(Struct):
    """The grammar of a custom tool's input. The model is shown it, but is not held to it."""

    syntax: str = ""
    definition: str = ""


class Tool(Struct):
    """A tool of any supported type, or a namespace. Each type uses only some of the fields."""

    type: str
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None
    format: CustomInputFormat | None = None
    tools: list[dict[str, Any]] = []  # The members of a namespace.


class ClientTool(NamedTuple):
    """A tool as the client knows it, which is how a reply must name it."""

    name: str
    namespace: str | None = None
    type: str = "function"


class _Declaration(NamedTuple):
    """A tool, with the place in the body that declares it and the namespace that it is in."""

    tool: Tool
    param: str
    namespace: Tool | None

    @property
    def qualified_name(self) -> tuple[str, str | None]:
        """The tool's name and its namespace's, which together identify it."""
        return self.tool.name, (self.namespace.name if self.namespace else None)


class ToolMapping:
    """The functions that one request offers to the model, and the client's tool behind each.

    A function has its tool's own name, which is the easiest for a model. Only if several tools have
    the same name is the namespace put before it, as in `namespace__name`.
    """

    def __init__(self, declared: list[Json], loaded: dict[str, list[Json]]) -> None:
        """`declared` is the body's `tools`. `loaded` has those that input items add, by param."""
        declarations = _all_declarations(declared, loaded)
        self.functions: list[Json] = []
        # Where the body has each function's schema, for error messages.
        self.schema_params = tuple(f"{entry.param}.parameters" for entry in declarations)
        self._function_names: dict[tuple[str, str | None], str] = {}  # By qualified name.
        self._client_tools: dict[str, ClientTool] = {}  # By any name that a model may call.
        name_counts = Counter(entry.tool.name for entry in declarations)
        for declaration in declarations:
            self._add(declaration, is_name_shared=name_counts[declaration.tool.name] > 1)

    def function_name(self, name: str, namespace: str | None) -> str:
        """Return the name under which the model knows a tool. An unknown tool keeps its name."""
        return self._function_names.get((name, namespace), name)

    def client_tool(self, called_name: str) -> ClientTool:
        """Return the tool that the model called. An unknown name is taken for a plain function."""
        return self._client_tools.get(called_name) or ClientTool(called_name)

    def _add(self, declaration: _Declaration, is_name_shared: bool) -> None:
        name, namespace = declaration.qualified_name
        function_name = name
        if namespace and is_name_shared:
            function_name = f"{namespace.rstrip('_')}__{name}"
        self.functions.append(_as_function(declaration, function_name))
        self._function_names[name, namespace] = function_name

        client_tool = ClientTool(name, namespace, declaration.tool.type)
        self._client_tools[function_name] = client_tool
        if namespace:
            for separator in _NAMESPACE_SEPARATORS:
                self._client_tools.setdefault(f"{namespace}{separator}{name}", client_tool)


def tool_names(raw_tools: list[Json], param: str) -> list[str]:
    """Validate a list of tools, and return their names, with those of namespaces' members."""
    return [declaration.tool.name for declaration in _read_tools(raw_tools, param)]


def _all_declarations(declared: list[Json], loaded: dict[str, list[Json]]) -> list[_Declaration]:
    """Return the declared tools and then the loaded ones. Loading a tool again has no effect."""
    declarations = list(_read_tools(declared, "tools"))
    seen = {declaration.qualified_name for declaration in declarations}
    for param, raw_tools in loaded.items():
        for declaration in _read_tools(raw_tools, param):
            if declaration.qualified_name not in seen:
                seen.add(declaration.qualified_name)
                declarations.append(declaration)
    if len(declarations) > MAX_TOOLS:
        raise RequestError(f"`tools` has more than {MAX_TOOLS} tools.", "tools")
    return declarations


def _read_tools(
    raw_tools: list[Json], list_param: str, namespace: Tool | None = None
) -> Iterator[_Declaration]:
    """Validate and yield the tools of a list, with each namespace replaced by its members.

    Tools of other types are those that OpenAI runs or defines, and are left out.
    """
    for index, raw_tool in enumerate(raw_tools):
        param = f"{list_param}[{index}]"
        tool_type = raw_tool.get("type")
        if not isinstance(tool_type, str):
            raise missing_parameter(f"{param}.type")
        if tool_type in ("function", "custom"):
            yield _Declaration(convert(raw_tool, Tool, param), param, namespace)
        elif tool_type == TOOL_SEARCH and raw_tool.get("execution") == "client":
            search = convert(raw_tool | {"name": TOOL_SEARCH}, Tool, param)
            yield _Declaration(search, param, namespace)
        elif tool_type == "namespace" and not namespace:
            new_namespace = convert(raw_tool, Tool, param)
            yield from _read_tools(new_namespace.tools, f"{param}.tools", new_namespace)


def _as_function(declaration: _Declaration, name: str) -> Json:
    tool = declaration.tool
    description = _description(tool, declaration.namespace)
    if tool.type == "custom":
        return function_tool(name=name, description=description, parameters=_custom_schema(tool))
    return function_tool(
        name=name, description=description, parameters=tool.parameters, strict=tool.strict
    )


def _description(tool: Tool, namespace: Tool | None) -> str | None:
    """Return a tool's description, after a note that names its namespace, if it is in one.

    The namespace's own description is given only once, with its first tool.
    """
    if not namespace:
        return tool.description
    is_first = namespace.tools[0].get("name") == tool.name
    if is_first and namespace.description:
        note = f"(In {namespace.name}: {namespace.description})"
    else:
        note = f"(In {namespace.name}.)"
    return f"{note} {tool.description or ''}".rstrip()


def _custom_schema(tool: Tool) -> Json:
    """Return the parameters of the function that stands for a custom tool: a single string."""
    description = "The tool's whole input, as raw text."
    grammar = tool.format
    if grammar and grammar.definition:
        description += f" It must match this {grammar.syntax} grammar:\n{grammar.definition}"
    return {
        "type": "object",
        "properties": {CUSTOM_INPUT_PARAMETER: {"type": "string", "description": description}},
        "required": [CUSTOM_INPUT_PARAMETER],
    }
