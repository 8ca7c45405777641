"""What a request demands of its reply, apart from the prompt."""

from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from callgate_parsers.grammar.rules import NO_RELAXATION, Relaxation
from callgate_router.core.request import Conversation, OutputConstraint, Prompt, ToolChoice

ANY_OBJECT = {"type": "object"}
_NO_PARAMETERS = {"type": "object", "properties": {}}


class DeclaredSchema(Struct, frozen=True):
    """A JSON Schema from a request: that of a tool's arguments, or that of the answer."""

    value: Any
    param: str  # Where the request's body has it.
    strict: bool  # Whether the request must be refused if the schema cannot be enforced.
    # Whether the model's `strict_tools` asks for it, and not the client. Then no fault of the
    # schema may get the request refused, not even that it is invalid.
    imposed: bool = False


class Relaxations(Struct, frozen=True):
    """What is not enforced because it costs too much. Schemas are named by their `param`."""

    in_part: dict[str, Relaxation] = {}
    wholly: tuple[str, ...] = ()

    def of(self, schema: DeclaredSchema) -> Relaxation:
        return self.in_part.get(schema.param, NO_RELAXATION)

    def without_pattern(self, param: str, pattern: str) -> Self:
        before = self.in_part.get(param, NO_RELAXATION)
        after = Relaxation((*before.patterns, pattern), before.sizes)
        return replace(self, in_part=self.in_part | {param: after})

    def one_step_further(self, schema: DeclaredSchema) -> Self:
        """Give up the schema's limits on sizes, or else the whole schema."""
        before = self.of(schema)
        if before.sizes:
            return replace(self, wholly=(*self.wholly, schema.param))
        after = Relaxation(before.patterns, sizes=True)
        return replace(self, in_part=self.in_part | {schema.param: after})


class Demands(Struct, frozen=True):
    """All that a reply's grammar must enforce."""

    param: str  # The field to blame for a fault of the whole.
    constraint: OutputConstraint | None = None
    calls: ToolChoice = "none"
    tools: dict[str, DeclaredSchema] = {}  # Those that may be called, by name.
    parallel_calls: bool = True
    relaxations: Relaxations = Relaxations()

    @property
    def answer_schema(self) -> DeclaredSchema | None:
        constraint = self.constraint
        if not constraint or constraint.kind != "json":
            return None
        return DeclaredSchema(constraint.value, constraint.param, constraint.strict)

    @property
    def imposed_tools(self) -> dict[str, DeclaredSchema]:
        return {name: schema for name, schema in self.tools.items() if schema.imposed}

    def parts(self) -> "list[tuple[DeclaredSchema, Demands]]":
        """Return each schema, with the demands that have only that schema."""
        parts = []
        if answer_schema := self.answer_schema:
            parts.append((answer_schema, replace(self, calls="none", tools={})))
        for name, schema in self.tools.items():
            if schema.value is not ANY_OBJECT:
                parts.append((schema, replace(self, constraint=None, tools={name: schema})))
        return parts


def tool_schemas(conversation: Conversation) -> dict[str, DeclaredSchema]:
    """Return the schema of each tool by its name, or none if the reply may have no calls."""
    if conversation.tool_choice == "none":
        return {}
    schemas = {}
    for index, tool in enumerate(conversation.tools):
        function = tool["function"]
        if conversation.schema_params:
            param = conversation.schema_params[index]
        else:
            param = f"tools[{index}].function.parameters"
        parameters = function.get("parameters") or _NO_PARAMETERS
        schemas[function["name"]] = DeclaredSchema(parameters, param, bool(function.get("strict")))
    return schemas


def demands_of(prompt: Prompt, constraint: OutputConstraint | None) -> Demands | None:
    """Return what the request demands, or None if any reply will do."""
    if not (isinstance(prompt, Conversation) and prompt.tools):
        return Demands(constraint.param, constraint) if constraint else None
    schemas = tool_schemas(prompt)
    must_call = prompt.tool_choice == "required"
    has_strict_tool = any(schema.strict for schema in schemas.values())
    if constraint and not must_call:
        param = constraint.param
    elif has_strict_tool:
        param = "tools"
    elif prompt.tool_choice != "auto" or prompt.allowed_tools:
        param = "tool_choice"  # With "none", the model sees the tools and must be kept from them.
    else:
        return None
    allowed = set(prompt.allowed_tools) or schemas.keys()
    # If a call is required, every tool is held to as much of its schema as can be enforced.
    # Otherwise only strict tools are, and the arguments of the others may be any object.
    tools = {
        name: schema if schema.strict or must_call else replace(schema, value=ANY_OBJECT)
        for name, schema in schemas.items()
        if name in allowed
    }
    return Demands(
        param=param,
        constraint=constraint,
        calls=prompt.tool_choice,
        tools=tools,
        parallel_calls=prompt.parallel_calls,
    )


def with_strict_tools(prompt: Prompt, asked: Demands | None) -> Demands | None:
    """Return the demands that the client `asked`, with every tool held to its schema as well.

    Returns None if that adds nothing.
    """
    if not isinstance(prompt, Conversation):
        return None
    tools = {
        name: replace(schema, imposed=not schema.strict)
        for name, schema in tool_schemas(prompt).items()
        if asked is None or name in asked.tools
    }
    base = asked or Demands("tools", calls="auto", parallel_calls=prompt.parallel_calls)
    demands = replace(base, tools=tools)
    return demands if demands.imposed_tools else None
