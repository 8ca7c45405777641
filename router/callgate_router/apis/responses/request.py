"""The body of a Responses request, and its translation to the neutral request."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from callgate_router.apis.body import MAX_MESSAGES, check_nesting, convert, missing_parameter
from callgate_router.apis.response_format import from_structured_outputs, only_constraint
from callgate_router.apis.responses.items import Item, read_item, type_of
from callgate_router.apis.responses.tool_mapping import ToolMapping
from callgate_router.apis.responses.turns import to_turns
from callgate_router.apis.sampling import ReasoningEffort, ReplyId, TokenCount
from callgate_router.apis.serializer import Json
from callgate_router.apis.text_fields import TextFields
from callgate_router.apis.tools import Tools, check_tool_choice
from callgate_router.core.errors import RequestError
from callgate_router.core.request import (
    Conversation,
    OutputConstraint,
    Request,
    Shown,
    Thinking,
    ToolChoice,
    Turn,
)

MAX_ITEMS = 4 * MAX_MESSAGES  # One message can take several items: reasoning, text and calls.


class NamedToolChoice(Struct):
    """A `tool_choice` that names the one tool to call. Also an entry of `AllowedToolsChoice`."""

    type: Literal["function", "custom"]
    name: str
    namespace: str | None = None


class AllowedToolsChoice(Struct):
    """A `tool_choice` that limits the model to some of the declared tools."""

    mode: Literal["auto", "required"]
    tools: list[Json]


class ReasoningConfig(Struct):
    """The `reasoning` field."""

    effort: ReasoningEffort | None = None


class TextFormat(Struct):
    """The `text.format` field, which says what shape the reply's text must have."""

    type: Literal["text", "json_object", "json_schema"]
    schema: dict[str, Any] | None = None
    strict: bool | None = None


class TextConfig(Struct):
    """The `text` field."""

    format: TextFormat | None = None


class PromptCacheOptions(Struct):
    """The `prompt_cache_options` field. Its other keys steer a cache that only OpenAI has."""

    comparison_response_id: ReplyId | None = None


class ResponsesBody(TextFields, kw_only=True):
    """The body of `/v1/responses`.

    A body can refer to stored responses, which only the caller can fetch, so it is translated in
    steps. The caller fetches the items in `referenced_ids`, and passes them to `read_items`. It
    puts the previous response's history before the result, and then calls `map_tools` and
    `to_request`.
    """

    input: str | Annotated[list[Json], Meta(max_length=MAX_ITEMS)] = []  # noqa: RUF012
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    tools: Tools | None = None
    tool_choice: ToolChoice | Json | None = None
    parallel_tool_calls: bool | None = None
    max_output_tokens: TokenCount | None = None
    reasoning: ReasoningConfig | None = None
    text: Json | None = None
    metadata: Annotated[dict[str, str], Meta(max_length=16)] | None = None
    chat_template_kwargs: Json | None = None
    prompt_cache_options: PromptCacheOptions | None = None
    include_reasoning: bool | None = None
    exact_history: bool | None = None

    # These are not supported. They are declared so that they can be refused, not ignored.
    background: Any = None
    chat_template: Any = None
    conversation: Any = None
    previous_input_messages: Any = None
    prompt: Any = None
    top_logprobs: Any = None

    @property
    def compare_with(self) -> str | None:
        options = self.prompt_cache_options
        return options.comparison_response_id if options else None

    @property
    def shown(self) -> Shown:
        return replace(super().shown, reasoning=self.include_reasoning is not False)

    @property
    def referenced_ids(self) -> list[str]:
        """The ids of the stored items that `input` refers to."""
        return [str(item.get("id")) for item in self._raw_items() if _is_reference(item)]

    def read_items(self, referred: dict[str, Json]) -> list[Item]:
        """Read `input`. `referred` has the stored item for each id in `referenced_ids`."""
        items = []
        for index, raw_item in enumerate(self._raw_items()):
            if _is_reference(raw_item):
                raw_item = referred[str(raw_item.get("id"))]
            if item := read_item(raw_item, f"input[{index}]"):
                items.append(item)
        return items

    def map_tools(self, items: list[Item]) -> ToolMapping:
        """Return the mapping of the tools that `tools` declares and of those that `items` load."""
        check_nesting(self.tools, "tools")
        loaded = {
            f"input[{index}].tools": item.tools for index, item in enumerate(items) if item.tools
        }
        return ToolMapping(declared=self.tools or [], loaded=loaded)

    def to_request(self, items: list[Item], tool_mapping: ToolMapping) -> Request:
        """Validate the body, and translate it. `items` begin with the previous response's."""
        self.refuse_if_set("background", "top_logprobs")
        check_nesting(self.text, "text")
        conversation = self.to_conversation(items, tool_mapping)
        constraints = self._text_constraints() + from_structured_outputs(self.structured_outputs)
        return replace(
            self._basic_request([conversation], max_tokens=self.max_output_tokens),
            decoding=self.decoding,
            constraint=only_constraint(constraints),
            lower_max_tokens=True,
            may_be_compared=True,
            compare_with=self.compare_with,
        )

    def to_conversation(self, items: list[Item], tool_mapping: ToolMapping) -> Conversation:
        """Validate the fields that shape the prompt, and translate them."""
        self.refuse_if_set("chat_template", "conversation", "previous_input_messages", "prompt")
        check_nesting(self.tool_choice, "tool_choice")
        check_nesting(self.chat_template_kwargs, "chat_template_kwargs")
        turns = [Turn("system", self.instructions)] if self.instructions else []
        turns += to_turns(items, tool_mapping)
        if not 0 < len(turns) <= MAX_MESSAGES:
            raise RequestError(f"`input` must make from 1 to {MAX_MESSAGES} messages.", "input")

        mode, allowed = self._read_tool_choice(tool_mapping)
        declared = [tool["function"]["name"] for tool in tool_mapping.functions]
        check_tool_choice(mode, allowed, declared)

        effort = self.reasoning.effort if self.reasoning else None
        return Conversation(
            turns=turns,
            tools=tool_mapping.functions,
            tool_choice=mode,
            allowed_tools=tuple(allowed),
            parallel_calls=self.parallel_tool_calls is not False and not self._names_one_tool(),
            thinking=Thinking(on=effort != "none", effort=effort) if effort else None,
            template_arguments=self.chat_template_kwargs or {},
            schema_params=tool_mapping.schema_params,
            exact_history=self.exact_history,
        )

    def _raw_items(self) -> list[Json]:
        if isinstance(self.input, str):
            return [{"role": "user", "content": self.input}]
        return self.input

    def _names_one_tool(self) -> bool:
        """Return whether `tool_choice` names the one tool to call."""
        choice = self.tool_choice or "auto"
        return isinstance(choice, dict) and choice.get("type") != "allowed_tools"

    def _read_tool_choice(self, tool_mapping: ToolMapping) -> tuple[ToolChoice, list[str]]:
        """Return the mode, and the only functions that may be called, if not all may."""
        choice = self.tool_choice or "auto"
        if not isinstance(choice, dict):
            return choice, []
        if self._names_one_tool():
            named = convert(choice, NamedToolChoice, "tool_choice")
            return "required", [tool_mapping.function_name(named.name, named.namespace)]
        allowed = convert(choice, AllowedToolsChoice, "tool_choice")
        # Tools of other types are OpenAI's own, which the model is not offered.
        supported = [tool for tool in allowed.tools if tool.get("type") in ("function", "custom")]
        tools = convert(supported, list[NamedToolChoice], "tool_choice.tools")
        names = [tool_mapping.function_name(tool.name, tool.namespace) for tool in tools]
        return (allowed.mode if names else "none"), names

    def _text_constraints(self) -> list[OutputConstraint]:
        param = "text.format"
        match convert(self.text or {}, TextConfig, "text").format:
            case TextFormat(type="json_object"):
                return [OutputConstraint("json", {"type": "object"}, param)]
            case TextFormat(type="json_schema", schema=None):
                raise missing_parameter(f"{param}.schema")
            case TextFormat(type="json_schema", schema=schema, strict=strict):
                return [OutputConstraint("json", schema, param, strict=bool(strict))]
        return []


def _is_reference(raw_item: Json) -> bool:
    return type_of(raw_item) == "item_reference"
