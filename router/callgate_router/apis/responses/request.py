"""A Responses body as a neutral request."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from callgate_router.apis.body import MAX_MESSAGES, check_nesting, convert
from callgate_router.apis.responses.items import Item, kind_of, read_item, turns_of
from callgate_router.apis.responses.toolbox import Toolbox
from callgate_router.apis.sampling import SamplingFields, TokenCount
from callgate_router.apis.tools import Tools, check_choice
from callgate_router.apis.wire import Json
from callgate_router.errors import RequestError
from callgate_router.request import Answer, Conversation, Request, Thinking, ToolChoice, Turn

MAX_ITEMS = 4 * MAX_MESSAGES  # A message can be several.


class Named(Struct):
    type: Literal["function", "custom"]
    name: str
    namespace: str | None = None


class Allowed(Struct):
    mode: Literal["auto", "required"]
    tools: list[Json]


class ReasoningConfig(Struct):
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None


class TextFormat(Struct):
    type: Literal["text", "json_object", "json_schema"]
    schema: dict[str, Any] | None = None
    strict: bool | None = None


class TextConfig(Struct):
    format: TextFormat | None = None


class ResponsesBody(SamplingFields, kw_only=True):
    input: str | Annotated[list[Json], Meta(max_length=MAX_ITEMS)] = []  # noqa: RUF012
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    tools: Tools | None = None
    tool_choice: Literal["none", "auto", "required"] | Json | None = None
    parallel_tool_calls: bool | None = None
    max_output_tokens: TokenCount | None = None
    reasoning: ReasoningConfig | None = None
    text: Json | None = None
    metadata: Annotated[dict[str, str], Meta(max_length=16)] | None = None
    chat_template_kwargs: Json | None = None

    background: Any = None
    chat_template: Any = None
    conversation: Any = None
    prompt: Any = None
    top_logprobs: Any = None

    @property
    def given(self) -> list[Json]:
        return [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input

    @property
    def references(self) -> list[str]:
        """The ids of the stored items that stand in the input."""
        return [str(each.get("id")) for each in self.given if kind_of(each) == "item_reference"]

    def items(self, referred: dict[str, Json]) -> list[Item]:
        given = (referred[str(each.get("id"))] if kind_of(each) == "item_reference" else each for each in self.given)
        return [item for number, each in enumerate(given) if (item := read_item(each, f"input[{number}]"))]

    def toolbox(self, items: list[Item]) -> Toolbox:
        check_nesting(self.tools, "tools")
        return Toolbox(
            self.tools or [], {f"input[{at}].tools": item.tools for at, item in enumerate(items) if item.tools}
        )

    def request(self, items: list[Item], toolbox: Toolbox) -> Request:
        """`items` begin with those of the previous response."""
        self.refuse("background", "chat_template", "conversation", "prompt", "top_logprobs")
        for field in ("tool_choice", "text", "chat_template_kwargs"):
            check_nesting(getattr(self, field), field)
        turns = [Turn("system", self.instructions)] if self.instructions else []
        turns += turns_of(items, toolbox)
        if not 0 < len(turns) <= MAX_MESSAGES:
            raise RequestError(f"`input` must make from 1 to {MAX_MESSAGES} messages.", "input")
        mode, allowed, named = self._choice(toolbox)
        check_choice(mode, allowed, [tool["function"]["name"] for tool in toolbox.functions])
        effort = self.reasoning.effort if self.reasoning else None
        conversation = Conversation(
            turns,
            toolbox.functions,
            tool_choice=mode,
            allowed_tools=tuple(allowed),
            parallel_calls=self.parallel_tool_calls is not False and not named,
            thinking=Thinking(effort != "none", effort) if effort else None,
            template_arguments=self.chat_template_kwargs or {},
            may_regroup=True,
            schema_params=toolbox.schema_params,
        )
        return Request(
            self.model,
            [conversation],
            self.sampling(max_tokens=self.max_output_tokens),
            cache_salt=self.cache_salt,
            answer=self._answer(),
            streaming=bool(self.stream),
            lower_max_tokens=True,
        )

    def _choice(self, toolbox: Toolbox) -> tuple[ToolChoice, list[str], bool]:
        """The mode, the only tools that may be called, and whether the client named the one call to make."""
        if not isinstance(choice := self.tool_choice or "auto", dict):
            return choice, [], False
        if choice.get("type") != "allowed_tools":
            named = convert(choice, Named, "tool_choice")
            return "required", [toolbox.offered(named.name, named.namespace)], True
        allowed = convert(choice, Allowed, "tool_choice")
        own = [each for each in allowed.tools if each.get("type") in ("function", "custom")]
        names = [toolbox.offered(each.name, each.namespace) for each in convert(own, list[Named], "tool_choice.tools")]
        return allowed.mode if names else "none", names, False

    def _answer(self) -> Answer | None:
        param = "text.format"
        match convert(self.text or {}, TextConfig, "text").format:
            case TextFormat("json_object"):
                return Answer("json", {"type": "object"}, param)
            case TextFormat("json_schema", None):
                raise RequestError(f"`{param}.schema` is required.", f"{param}.schema")
            case TextFormat("json_schema", schema, strict):
                return Answer("json", schema, param, bool(strict))
        return None
