"""A Messages body as a neutral request."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from callgate_router.apis.anthropic.turns import Block, Message, turns_of
from callgate_router.apis.body import MAX_MESSAGES, check_nesting, convert
from callgate_router.apis.sampling import SamplingFields, StopStrings, TokenCount
from callgate_router.apis.tools import ToolName, Tools, check_choice, function_tool
from callgate_router.errors import RequestError
from callgate_router.request import Answer, Conversation, Decoding, Request, Thinking, ToolChoice, Turn

_MODES: dict[str, ToolChoice] = {"auto": "auto", "any": "required", "tool": "required", "none": "none"}


class Tool(Struct):
    name: ToolName
    input_schema: dict[str, Any]
    description: str | None = None
    strict: bool | None = None


class Choice(Struct):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class ThinkingConfig(Struct):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]


class OutputFormat(Struct):
    type: Literal["json_schema"]
    schema: dict[str, Any]


class OutputConfig(Struct):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    format: OutputFormat | None = None


class CountBody(SamplingFields, kw_only=True):
    messages: Annotated[list[Message], Meta(min_length=1, max_length=MAX_MESSAGES)]
    system: str | list[Block] | None = None
    tools: Tools | None = None
    tool_choice: Choice | None = None
    thinking: ThinkingConfig | None = None
    output_config: OutputConfig | None = None
    chat_template_kwargs: dict[str, Any] | None = None

    chat_template: Any = None
    container: Any = None
    mcp_servers: Any = None

    def conversation(self) -> Conversation:
        self.refuse("chat_template", "container", "mcp_servers")
        for field in ("tools", "chat_template_kwargs"):
            check_nesting(getattr(self, field), field)
        tools = {  # A tool of another type is one that Anthropic defines or runs.
            f"tools[{place}].input_schema": convert(tool, Tool, f"tools[{place}]")
            for place, tool in enumerate(self.tools or ())
            if tool.get("type") in (None, "custom")
        }
        choice = self.tool_choice or Choice("auto")
        named = [choice.name] if choice.type == "tool" else []
        check_choice(_MODES[choice.type], named, [tool.name for tool in tools.values()])
        turns, continues = _with_prefill(turns_of(self.system, self.messages))
        return Conversation(
            turns,
            [function_tool(tool.name, tool.description, tool.input_schema, tool.strict) for tool in tools.values()],
            tool_choice=_MODES[choice.type],
            allowed_tools=tuple(named),
            parallel_calls=not (choice.disable_parallel_tool_use or named),
            thinking=self._thinking(),
            template_arguments=self.chat_template_kwargs or {},
            add_generation_prompt=not continues,
            continue_final_message=continues,
            may_regroup=True,
            schema_params=tuple(tools),
        )

    def _thinking(self) -> Thinking | None:
        if self.thinking and self.thinking.type == "disabled":
            return Thinking(False)
        effort = self.output_config.effort if self.output_config else None
        return Thinking(True, effort) if self.thinking or effort else None


class MessagesBody(CountBody, kw_only=True):
    max_tokens: TokenCount
    stop_sequences: StopStrings | None = None
    output_format: OutputFormat | None = None  # The older place of `output_config.format`.

    def request(self) -> Request:
        answer = None
        newer = self.output_config.format if self.output_config else None
        if shape := newer or self.output_format:
            answer = Answer("json", shape.schema, "output_config.format" if newer else "output_format", strict=True)
            check_nesting(answer.value, answer.param)
        return Request(
            self.model,
            [self.conversation()],
            self.sampling(max_tokens=self.max_tokens),
            Decoding(tuple(filter(None, self.stop_sequences or ()))),
            cache_salt=self.cache_salt,
            answer=answer,
            streaming=bool(self.stream),
            lower_max_tokens=True,
        )


def _with_prefill(turns: list[Turn]) -> tuple[list[Turn], bool]:
    """The reply continues an assistant's text at the end."""
    if turns[-1:] == [Turn("assistant")]:
        turns = turns[:-1]
    if not turns:
        raise RequestError("`messages` has no content.", "messages")
    return turns, turns[-1].role == "assistant" and not turns[-1].calls
