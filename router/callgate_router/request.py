"""The neutral request, into which every API's body is translated."""

from typing import Any, Literal

from msgspec import Struct

ToolChoice = Literal["none", "auto", "required"]


class PastCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str


class Turn(Struct, frozen=True):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str = ""
    reasoning: str = ""
    calls: tuple[PastCall, ...] = ()
    call_id: str | None = None  # The call that a tool turn answers.
    name: str | None = None


class Thinking(Struct, frozen=True):
    """Whether the model should reason, and how hard."""

    on: bool
    effort: str | None = None
    required: bool = False  # Whether to refuse a model that has no such setting. Agents ask every model.


class Conversation(Struct, frozen=True):
    turns: list[Turn]
    tools: list[dict[str, Any]] = []  # In Chat Completions' shape and the client's key order, as templates expect.
    tool_choice: ToolChoice = "auto"
    allowed_tools: tuple[str, ...] = ()  # If there are any, only these may be called.
    parallel_calls: bool = True
    thinking: Thinking | None = None
    template_arguments: dict[str, Any] = {}
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    may_regroup: bool = False  # Whether turns may be joined or split for a template that cannot show them as they are.
    schema_params: tuple[str, ...] = ()  # Where the body had each tool's schema, if not where Chat Completions has.


class RawPrompt(Struct, frozen=True):
    """A prompt that passes through no template, and whose reply is not parsed."""

    content: str | list[int]
    add_special_tokens: bool = True


Prompt = Conversation | RawPrompt


class Answer(Struct, frozen=True):
    """The shape that a reply's text must have."""

    kind: Literal["json", "regex", "choice", "grammar", "structural_tag"]
    value: Any  # A JSON Schema, a pattern, a list of texts, EBNF or an xgrammar tag.
    param: str  # The field that asked for it.
    strict: bool = False  # Whether to refuse a schema that can be enforced only in part.


class Decoding(Struct, frozen=True):
    """How tokens become text."""

    stop: tuple[str, ...] = ()
    include_stop: bool = False
    skip_special_tokens: bool = True


class Request(Struct, frozen=True):
    model: str | None  # None: the only model served.
    prompts: list[Prompt]
    sampling: dict[str, Any] = {}  # The fields of `Sampling` that the client set. The model gives the rest.
    decoding: Decoding = Decoding()
    n: int = 1
    cache_salt: str | None = None
    answer: Answer | None = None
    streaming: bool = False
    lower_max_tokens: bool = False  # Whether `max_tokens` gives way if the context has less room.
