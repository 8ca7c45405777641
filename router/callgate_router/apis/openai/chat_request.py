"""The body of a Chat Completions request, and its translation to the neutral request."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from callgate_router.apis.body import MAX_MESSAGES, check_nesting, convert
from callgate_router.apis.openai.chat_turns import Message, to_turns
from callgate_router.apis.openai.shared_fields import SharedFields, TopLogprobsCount
from callgate_router.apis.sampling import ReasoningEffort, TokenCount
from callgate_router.apis.tools import ToolName, Tools, check_tool_choice
from callgate_router.core.errors import RequestError
from callgate_router.core.request import Conversation, Request, Shown, Thinking, ToolChoice


class FunctionDefinition(Struct):
    """The `function` of a tool."""

    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class Tool(Struct):
    """An entry of `tools`. It serves for validation only: templates get the client's own JSON."""

    type: Literal["function"]
    function: FunctionDefinition


class FunctionName(Struct):
    """A reference to a declared function."""

    name: str


class NamedToolChoice(Struct, tag_field="type", tag="function"):
    """A `tool_choice` that names the one function to call. Also an entry of `AllowedTools`."""

    function: FunctionName


class AllowedTools(Struct):
    """The tools that the model may call, and whether it must call one."""

    mode: Literal["auto", "required"]
    tools: list[NamedToolChoice]


class AllowedToolsChoice(Struct, tag_field="type", tag="allowed_tools"):
    """A `tool_choice` that limits the model to some of the declared tools."""

    allowed_tools: AllowedTools


class ChatBody(SharedFields, kw_only=True):
    """The body of `/v1/chat/completions`."""

    messages: Annotated[list[Message], Meta(min_length=1, max_length=MAX_MESSAGES)]
    tools: Tools | None = None
    tool_choice: ToolChoice | NamedToolChoice | AllowedToolsChoice | None = None
    parallel_tool_calls: bool | None = None
    max_tokens: TokenCount | None = None
    max_completion_tokens: TokenCount | None = None
    logprobs: bool | None = None
    top_logprobs: TopLogprobsCount | None = None
    reasoning_effort: ReasoningEffort | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    documents: list[dict[str, Any]] | None = None
    add_generation_prompt: bool | None = None
    continue_final_message: bool | None = None
    include_reasoning: bool | None = None
    exact_history: bool | None = None

    # OpenAI's older spellings of `tools` and `tool_choice`.
    functions: Tools | None = None
    function_call: Literal["none", "auto"] | FunctionName | None = None

    # These are not supported. They are declared so that they can be refused, not ignored.
    add_special_tokens: Any = None
    audio: Any = None
    chat_template: Any = None
    echo: Any = None

    @property
    def names_one_tool(self) -> bool:
        """Whether `tool_choice` names the one function to call."""
        return isinstance(self._tool_choice, NamedToolChoice)

    @property
    def shown(self) -> Shown:
        return Shown(
            reasoning=self.include_reasoning is not False,
            call_ids=not self.functions,
            token_ids=bool(self.return_token_ids),
        )

    def to_request(self) -> Request:
        """Validate the body, and translate it to the neutral request."""
        self.refuse_if_set("audio", "echo")
        if self.top_logprobs and not self.logprobs:
            raise RequestError("`top_logprobs` needs `logprobs: true`.", "top_logprobs")
        if self.stream and self.prompt_logprobs is not None:
            raise RequestError("A stream has no place for `prompt_logprobs`.", "prompt_logprobs")
        alternatives = self.top_logprobs or 0
        return self._build_request(
            prompts=[self.to_conversation()],
            max_tokens=self.max_completion_tokens or self.max_tokens,
            logprobs=alternatives if self.logprobs else None,
            prompt_logprobs=self.prompt_logprobs,
        )

    def to_conversation(self) -> Conversation:
        """Validate the fields that shape the prompt, and translate them."""
        self.refuse_if_set("add_special_tokens", "chat_template")
        check_nesting(self.chat_template_kwargs, "chat_template_kwargs")
        check_nesting(self.documents, "documents")
        continues = bool(self.continue_final_message)
        if continues and self.add_generation_prompt:
            message = "`continue_final_message` and `add_generation_prompt` cannot both be true."
            raise RequestError(message, "continue_final_message")

        tools, declared = self._read_tools()
        mode, allowed = self._read_tool_choice()
        params = (
            "functions" if self.functions else "tools",
            "tool_choice" if self.tool_choice else "function_call",
        )
        check_tool_choice(mode, allowed, declared, params)

        is_single_call = self.parallel_tool_calls is False or self.names_one_tool or self.functions
        return Conversation(
            turns=to_turns(self.messages),
            tools=tools,
            tool_choice=mode,
            allowed_tools=tuple(allowed),
            parallel_calls=not is_single_call,
            thinking=self._thinking(),
            template_arguments=self._template_arguments(),
            add_generation_prompt=self.add_generation_prompt is not False and not continues,
            continue_final_message=continues,
            schema_params=tuple(
                f"functions[{index}].parameters" for index in range(len(self.functions or ()))
            ),
            exact_history=self.exact_history,
        )

    def _read_tools(self) -> tuple[list[dict[str, Any]], list[str]]:
        """Return the tools as templates expect them, and their names."""
        if not self.functions:
            tools = self.tools or []
            check_nesting(tools, "tools")
            return tools, [tool.function.name for tool in convert(tools, list[Tool], "tools")]
        if self.tools:
            raise RequestError("`functions` and `tools` cannot be combined.", "functions")
        check_nesting(self.functions, "functions")
        names = [
            each.name for each in convert(self.functions, list[FunctionDefinition], "functions")
        ]
        return [{"type": "function", "function": each} for each in self.functions], names

    @property
    def _tool_choice(self) -> ToolChoice | NamedToolChoice | AllowedToolsChoice | None:
        if self.tool_choice or not self.function_call:
            return self.tool_choice
        choice = self.function_call
        return NamedToolChoice(choice) if isinstance(choice, FunctionName) else choice

    def _read_tool_choice(self) -> tuple[ToolChoice, list[str]]:
        """Return the mode, and the names of the only tools that may be called, if not all may."""
        match self._tool_choice:
            case NamedToolChoice(function):
                return "required", [function.name]
            case AllowedToolsChoice(allowed):
                names = [tool.function.name for tool in allowed.tools]
                return (allowed.mode if names else "none"), names
            case mode:
                return mode or "auto", []

    def _thinking(self) -> Thinking | None:
        effort = self.reasoning_effort
        if not effort:
            return None
        return Thinking(on=effort != "none", effort=effort)

    def _template_arguments(self) -> dict[str, Any]:
        documents = {"documents": self.documents} if self.documents else {}
        return documents | (self.chat_template_kwargs or {})
