"""A Chat Completions body as a neutral request."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from callgate_router.apis.body import MAX_MESSAGES, check_nesting, convert
from callgate_router.apis.content import text_of
from callgate_router.apis.openai.options import Alternatives, Options
from callgate_router.apis.sampling import TokenCount
from callgate_router.apis.tools import ToolName, Tools, check_choice
from callgate_router.errors import RequestError
from callgate_router.request import Conversation, PastCall, Request, Thinking, ToolChoice, Turn


class Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None


class CalledFunction(Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class ToolCall(Struct):
    function: CalledFunction
    id: str | None = None


class Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    name: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None


class Function(Struct):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class Tool(Struct):
    type: Literal["function"]
    function: Function


class NamedFunction(Struct):
    name: str


class NamedChoice(Struct, tag_field="type", tag="function"):
    function: NamedFunction


class AllowedTools(Struct):
    mode: Literal["auto", "required"]
    tools: list[NamedChoice]


class AllowedChoice(Struct, tag_field="type", tag="allowed_tools"):
    allowed_tools: AllowedTools


class ChatBody(Options, kw_only=True):
    messages: Annotated[list[Message], Meta(min_length=1, max_length=MAX_MESSAGES)]
    tools: Tools | None = None
    tool_choice: Literal["none", "auto", "required"] | NamedChoice | AllowedChoice | None = None
    parallel_tool_calls: bool | None = None
    max_tokens: TokenCount | None = None
    max_completion_tokens: TokenCount | None = None
    logprobs: bool | None = None
    top_logprobs: Alternatives | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    documents: list[dict[str, Any]] | None = None
    add_generation_prompt: bool | None = None
    continue_final_message: bool | None = None

    add_special_tokens: Any = None
    audio: Any = None
    chat_template: Any = None
    echo: Any = None
    functions: Any = None

    def request(self) -> Request:
        self.refuse("audio", "echo")
        if self.top_logprobs and not self.logprobs:
            raise RequestError("`top_logprobs` needs `logprobs: true`.", "top_logprobs")
        logprobs = self.top_logprobs or 0 if self.logprobs else None
        return self.neutral([self.conversation()], self.max_completion_tokens or self.max_tokens, logprobs)

    def conversation(self) -> Conversation:
        self.refuse("add_special_tokens", "chat_template", "functions")
        for field in ("tools", "chat_template_kwargs", "documents"):
            check_nesting(getattr(self, field), field)
        if self.continue_final_message and self.add_generation_prompt:
            message = "`continue_final_message` and `add_generation_prompt` cannot both be true."
            raise RequestError(message, "continue_final_message")
        choice, allowed = self._choice([tool.function.name for tool in convert(self.tools or [], list[Tool], "tools")])
        return Conversation(
            [_turn(message, index) for index, message in enumerate(self.messages)],
            self.tools or [],
            choice,
            allowed,
            self.parallel_tool_calls is not False and not isinstance(self.tool_choice, NamedChoice),
            Thinking(self.reasoning_effort != "none", self.reasoning_effort, True) if self.reasoning_effort else None,
            ({"documents": self.documents} if self.documents else {}) | (self.chat_template_kwargs or {}),
            self.add_generation_prompt is not False and not self.continue_final_message,
            bool(self.continue_final_message),
        )

    def _choice(self, declared: list[str]) -> tuple[ToolChoice, tuple[str, ...]]:
        """The mode, and the only tools that may be called, if not all may."""
        mode: ToolChoice
        match self.tool_choice:
            case NamedChoice(function):
                mode, names = "required", [function.name]
            case AllowedChoice(allowed):
                names = [tool.function.name for tool in allowed.tools]
                mode = allowed.mode if names else "none"
            case word:
                mode, names = word or "auto", []
        check_choice(mode, names, declared)
        return mode, tuple(names)


def _turn(message: Message, index: int) -> Turn:
    content = message.content
    if not isinstance(content, str):
        place = f"messages[{index}].content"
        if content is None and message.role not in ("assistant", "tool"):
            raise RequestError(f"`{place}` is required.", place, code="missing_required_parameter")
        parts = ((part.type, part.refusal if part.type == "refusal" else part.text) for part in content or ())
        content = text_of(parts, place, message.role == "tool")
    reasoning = message.reasoning or message.reasoning_content or ""
    calls = tuple(map(_call, message.tool_calls)) if message.tool_calls else ()
    return Turn(message.role, content, reasoning, calls, message.tool_call_id, message.name)


def _call(call: ToolCall) -> PastCall:
    arguments = call.function.arguments or ""
    if not isinstance(arguments, str):
        arguments = msgspec.json.encode(arguments).decode()
    return PastCall(call.id or "", call.function.name, arguments)
