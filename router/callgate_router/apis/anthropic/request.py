"""The body of a Messages request, and its translation to the neutral request."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from callgate_router.apis.anthropic.turns import ContentBlock, Message, to_turns
from callgate_router.apis.body import MAX_MESSAGES, check_nesting, convert
from callgate_router.apis.content import MAX_QUOTED_TYPE_LENGTH
from callgate_router.apis.sampling import (
    ReplyId,
    SamplingFields,
    StopStrings,
    TokenCount,
    first_text,
)
from callgate_router.apis.tools import ToolName, Tools, check_tool_choice, function_tool
from callgate_router.core.errors import RequestError
from callgate_router.core.request import (
    Conversation,
    Decoding,
    OutputConstraint,
    ReasoningLimit,
    Request,
    Thinking,
    ToolChoice,
    Turn,
)

_TOOL_CHOICE_MODES: dict[str, ToolChoice] = {
    "auto": "auto",
    "any": "required",
    "tool": "required",
    "none": "none",
}
# How the types begin of the tools that Anthropic defines and the client runs. Anthropic runs the
# tools of its other types itself.
_RUN_BY_THE_CLIENT = ("bash_", "browser_", "computer_", "memory_", "text_editor_")


class Tool(Struct):
    """A tool that the client defines and runs."""

    name: ToolName
    input_schema: dict[str, Any]
    description: str | None = None
    strict: bool | None = None


class ToolChoiceConfig(Struct):
    """The `tool_choice` field. Only the type "tool" has a `name`."""

    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class ThinkingConfig(Struct):
    """The `thinking` field. Every type but "disabled" turns reasoning on."""

    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    budget_tokens: Any = None  # Agents always send one, so no value of it is refused.


class OutputFormat(Struct):
    """A JSON Schema that the reply's text must match."""

    type: Literal["json_schema"]
    schema: dict[str, Any]


class OutputConfig(Struct):
    """The `output_config` field: how hard the model should reason, and the reply's format."""

    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    format: OutputFormat | None = None


class DiagnosticsConfig(Struct):
    """The `diagnostics` field, which asks why the cache missed."""

    previous_message_id: ReplyId | None = None


class CountTokensBody(SamplingFields, kw_only=True):
    """The body of `/v1/messages/count_tokens`, which has all the fields that shape the prompt."""

    messages: Annotated[list[Message], Meta(min_length=1, max_length=MAX_MESSAGES)]
    system: str | list[ContentBlock] | None = None
    tools: Tools | None = None
    tool_choice: ToolChoiceConfig | None = None
    thinking: ThinkingConfig | None = None
    output_config: OutputConfig | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    exact_history: bool | None = None

    # These are not supported. They are declared so that they can be refused, not ignored.
    chat_template: Any = None
    container: Any = None
    mcp_servers: Any = None

    def to_conversation(self) -> Conversation:
        """Validate the fields that shape the prompt, and translate them."""
        self.refuse_if_set("chat_template", "container", "mcp_servers")
        check_nesting(self.tools, "tools")
        check_nesting(self.chat_template_kwargs, "chat_template_kwargs")

        self._refuse_if_only_server_tools()
        tools = self._client_tools()
        choice = self.tool_choice or ToolChoiceConfig("auto")
        mode = _TOOL_CHOICE_MODES[choice.type]
        is_named = choice.type == "tool"
        allowed = [choice.name] if is_named else []
        check_tool_choice(mode, allowed, declared=[tool.name for tool in tools.values()])

        turns = self._turns()
        # If the assistant's text comes last, it is a prefill, which the reply continues.
        is_prefill = turns[-1].role == "assistant" and not turns[-1].calls
        return Conversation(
            turns=turns,
            tools=[_as_function(tool) for tool in tools.values()],
            tool_choice=mode,
            allowed_tools=tuple(allowed),
            parallel_calls=not (choice.disable_parallel_tool_use or is_named),
            thinking=self._thinking(),
            template_arguments=self.chat_template_kwargs or {},
            add_generation_prompt=not is_prefill,
            continue_final_message=is_prefill,
            schema_params=tuple(f"{param}.input_schema" for param in tools),
            exact_history=self.exact_history,
        )

    def _refuse_if_only_server_tools(self) -> None:
        """Refuse a request that is made for the sake of a tool that Anthropic runs.

        Claude Code searches the web with such a request, and would take whatever the model wrote
        for the results.
        """
        if self.tools and all(map(_is_server_tool, self.tools)):
            type = self.tools[0]["type"][:MAX_QUOTED_TYPE_LENGTH]
            message = (
                f"`tools` has only tools that run on Anthropic's servers, such as {type!r}. "
                "This server runs no tools. Declare one that the client runs instead."
            )
            raise RequestError(message, "tools", code="unsupported_parameter")

    def _client_tools(self) -> dict[str, Tool]:
        """Return the tools by their param, leaving out the types that Anthropic defines or runs."""
        tools = {}
        for index, tool in enumerate(self.tools or ()):
            if tool.get("type") in (None, "custom"):
                param = f"tools[{index}]"
                tools[param] = convert(tool, Tool, param)
        return tools

    def _turns(self) -> list[Turn]:
        turns = to_turns(self.system, self.messages)
        if turns and turns[-1] == Turn("assistant"):
            turns.pop()  # An empty prefill is the same as none.
        if not turns:
            raise RequestError("`messages` has no content.", "messages")
        return turns

    def _thinking(self) -> Thinking | None:
        if self.thinking and self.thinking.type == "disabled":
            return Thinking(on=False)
        effort = self.output_config.effort if self.output_config else None
        if self.thinking or effort:
            return Thinking(on=True, effort=effort)
        return None


class MessagesBody(CountTokensBody, kw_only=True):
    """The body of `/v1/messages`."""

    max_tokens: TokenCount
    stop_sequences: StopStrings | None = None
    output_format: OutputFormat | None = None  # The older name of `output_config.format`.
    metadata: Any = None
    diagnostics: DiagnosticsConfig | None = None

    @property
    def compare_with(self) -> str | None:
        return self.diagnostics.previous_message_id if self.diagnostics else None

    @property
    def user_name(self) -> str | None:
        return first_text(self.metadata.get("user_id")) if isinstance(self.metadata, dict) else None

    @property
    def reasoning_limit(self) -> ReasoningLimit | None:
        match self.thinking:
            case ThinkingConfig(type="enabled", budget_tokens=int(budget)) if budget >= 0:
                return ReasoningLimit(budget, is_optional=True)
        return super().reasoning_limit

    def to_request(self) -> Request:
        """Validate the body, and translate it to the neutral request."""
        constraint = self._constraint()
        stop_strings = tuple(stop for stop in self.stop_sequences or () if stop)
        return replace(
            self._basic_request([self.to_conversation()], max_tokens=self.max_tokens),
            decoding=Decoding(stop=stop_strings),
            constraint=constraint,
            lower_max_tokens=True,
            may_be_compared=True,
            compare_with=self.compare_with,
        )

    def _constraint(self) -> OutputConstraint | None:
        if self.output_config and self.output_config.format:
            schema = self.output_config.format.schema
            param = "output_config.format"
        elif self.output_format:
            schema = self.output_format.schema
            param = "output_format"
        else:
            return None
        check_nesting(schema, param)
        return OutputConstraint(kind="json", value=schema, param=param, strict=True)


def _is_server_tool(tool: dict[str, Any]) -> bool:
    type = tool.get("type")
    return isinstance(type, str) and type != "custom" and not type.startswith(_RUN_BY_THE_CLIENT)


def _as_function(tool: Tool) -> dict[str, Any]:
    return function_tool(
        name=tool.name,
        description=tool.description,
        parameters=tool.input_schema,
        strict=tool.strict,
    )
