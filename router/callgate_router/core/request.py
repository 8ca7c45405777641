"""The neutral request, into which every API's body is translated."""

from typing import Any, Literal

from msgspec import Struct

ToolChoice = Literal["none", "auto", "required"]


class PastCall(Struct, frozen=True):
    """A tool call in the conversation's history."""

    id: str
    name: str
    arguments: str  # JSON text, as the client sent it.


class Turn(Struct, frozen=True):
    """One message of a conversation."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str = ""
    reasoning: str = ""
    calls: tuple[PastCall, ...] = ()
    call_id: str | None = None  # The call that a tool turn answers.
    name: str | None = None


class Thinking(Struct, frozen=True):
    """Whether the model should reason, and how hard. A model with no such setting ignores it."""

    on: bool
    effort: str | None = None


class Conversation(Struct, frozen=True):
    """A prompt that goes through the model's chat template, and whose reply is parsed."""

    turns: list[Turn]
    # In Chat Completions' shape and with the client's order of keys, as templates expect them.
    tools: list[dict[str, Any]] = []
    tool_choice: ToolChoice = "auto"
    allowed_tools: tuple[str, ...] = ()  # If there are any, only these may be called.
    parallel_calls: bool = True
    thinking: Thinking | None = None
    template_arguments: dict[str, Any] = {}
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    # The place of each tool's schema in the body, for errors. Empty: as in Chat Completions.
    schema_params: tuple[str, ...] = ()


class RawPrompt(Struct, frozen=True):
    """A prompt that goes through no template, and whose reply is not parsed."""

    content: str | list[int]
    add_special_tokens: bool = True


Prompt = Conversation | RawPrompt


class OutputConstraint(Struct, frozen=True):
    """The shape that a reply's text must have."""

    kind: Literal["json", "regex", "choice", "grammar", "structural_tag"]
    value: Any  # By kind: a JSON Schema, a pattern, a list of texts, EBNF or an xgrammar tag.
    param: str  # The field that asked for it.
    strict: bool = False  # Whether to refuse a schema that can be enforced only in part.


class Decoding(Struct, frozen=True):
    """How generated tokens become text."""

    stop: tuple[str, ...] = ()
    include_stop: bool = False
    skip_special_tokens: bool = True


class Request(Struct, frozen=True):
    """All that a client asked for, whichever API it used."""

    model: str | None  # None: the only model served.
    prompts: list[Prompt]
    # The fields of `Sampling` that the client set. The model's defaults give the rest.
    sampling: dict[str, Any] = {}
    decoding: Decoding = Decoding()
    n: int = 1  # The number of choices for each prompt.
    cache_salt: str | None = None
    constraint: OutputConstraint | None = None
    streaming: bool = False
    # Whether a `max_tokens` that the context has no room for is lowered, rather than refused.
    lower_max_tokens: bool = False

    @property
    def has_token_ids(self) -> bool:
        """Whether the client gave token ids, which belong to one tokenizer."""
        first = self.prompts[0]
        prompt_is_ids = isinstance(first, RawPrompt) and not isinstance(first.content, str)
        return prompt_is_ids or any(map(self.sampling.get, ("logit_bias", "stop_token_ids")))
