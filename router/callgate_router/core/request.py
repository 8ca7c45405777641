"""The neutral request, into which every API's body is translated."""

from typing import Any, Literal

from msgspec import Struct

MAX_SESSION_LENGTH = 1024  # The rest of a longer id is ignored.
FIELDS_WITH_TOKEN_IDS = ("stop_token_ids", "logit_bias", "allowed_token_ids")  # Of `Sampling`.

ToolChoice = Literal["none", "auto", "required"]
ConstraintKind = Literal["json", "regex", "choice", "grammar", "structural_tag"]
Task = Literal["generate", "embed", "score"]
"""What a model does. One that embeds or scores reads a prompt, and pools it into a vector."""


class PastCall(Struct, frozen=True):
    """A tool call in the conversation's history."""

    id: str
    name: str
    arguments: str  # JSON text, as the client sent it.


class ImagePart(Struct, frozen=True, omit_defaults=True):
    """An image in a message, as the client gave it. Stored responses hold these."""

    url: str  # A `data:` URL or an address. It is empty if the client gave neither.
    param: str  # Its place in the body.
    # Whether a later message followed its own, where an API has merged the two into one turn.
    is_in_earlier_message: bool = False


Parts = tuple[str | ImagePart, ...]


class Turn(Struct, frozen=True):
    """One message of a conversation."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str = ""
    reasoning: str = ""
    calls: tuple[PastCall, ...] = ()
    call_id: str | None = None  # The call that a tool turn answers.
    name: str | None = None
    parts: Parts = ()  # Only if it has images: those, and the texts of `content`, in order.

    @property
    def image_fingerprint(self) -> str:
        """A short text that tells its images from others, for choosing where a request goes."""
        return "".join(part.url[-128:] for part in self.parts if isinstance(part, ImagePart))


class Thinking(Struct, frozen=True):
    """Whether the model should reason, and how hard. A model with no such setting ignores it."""

    on: bool
    effort: str | None = None


SYSTEM_ROLES = ("system", "developer")


def count_leading_system_turns(turns: list[Turn]) -> int:
    for index, turn in enumerate(turns):
        if turn.role not in SYSTEM_ROLES:
            return index
    return len(turns)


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
    exact_history: bool | None = None  # None: as the model's configuration says.

    @property
    def has_images(self) -> bool:
        return any(turn.parts for turn in self.turns)


class RawPrompt(Struct, frozen=True):
    """A prompt that goes through no template, and whose reply is not parsed."""

    content: str | list[int]
    add_special_tokens: bool = True


Prompt = Conversation | RawPrompt


class OutputConstraint(Struct, frozen=True):
    """The shape that a reply's text must have."""

    kind: ConstraintKind
    value: Any  # By kind: a JSON Schema, a pattern, a list of texts, EBNF or an xgrammar tag.
    param: str  # The field that asked for it.
    strict: bool = False  # Whether to refuse a schema that can be enforced only in part.


class Decoding(Struct, frozen=True):
    """How generated tokens become text."""

    stop: tuple[str, ...] = ()
    include_stop: bool = False
    skip_special_tokens: bool = True


class Shown(Struct, frozen=True):
    """What the client gets to see of a reply, beside its text and its calls."""

    reasoning: bool = True
    call_ids: bool = True  # The old `functions` have none.
    token_ids: bool = False
    echo: bool = False


class Truncation(Struct, frozen=True):
    """How to cut a prompt that is too long."""

    tokens: int  # How many to keep, or -1 for all that leave room for the reply.
    keeps_end: bool


class ReasoningLimit(Struct, frozen=True):
    """After how many tokens a reply's reasoning is ended."""

    tokens: int
    is_optional: bool = False  # Whether to ignore it, rather than refuse, where it cannot be kept.


class PoolingOptions(Struct, frozen=True):
    """What a request for embeddings or scores has besides its prompts, which are `RawPrompt`s."""

    task: Literal["embed", "score"]
    param: str  # The field that has the inputs.
    documents: list[str] = []  # To score: one for each prompt, which is the query.
    dimensions: int | None = None
    use_activation: bool = True
    truncation: Truncation | None = None


class Request(Struct, frozen=True):
    """All that a client asked for, whichever API it used."""

    model: str | None  # None: the only model served.
    prompts: list[Prompt]
    # The fields of `Sampling` that the client set. The model's defaults give the rest.
    sampling: dict[str, Any] = {}
    bad_words: tuple[str, ...] = ()
    reasoning_limit: ReasoningLimit | None = None
    truncation: Truncation | None = None
    decoding: Decoding = Decoding()
    shown: Shown = Shown()
    n: int = 1  # The number of choices for each prompt.
    cache_salt: str | None = None
    constraint: OutputConstraint | None = None
    streaming: bool = False
    # Whether a `max_tokens` that the context has no room for is lowered, rather than refused.
    lower_max_tokens: bool = False
    pooling: PoolingOptions | None = None
    priority: int = 0
    user: str | None = None  # The client's name for the person behind the request.
    session: str | None = None  # The client's id for requests that should share a cache.
    may_be_compared: bool = False  # Whether a later request may name its reply in the next field.
    compare_with: str | None = None  # The id of a reply, to say why the cache missed its prompt.

    @property
    def task(self) -> Task:
        return self.pooling.task if self.pooling else "generate"

    @property
    def has_token_ids(self) -> bool:
        """Whether the client gave token ids, which belong to one tokenizer."""
        first = self.prompts[0]
        prompt_is_ids = isinstance(first, RawPrompt) and not isinstance(first.content, str)
        return prompt_is_ids or any(map(self.sampling.get, FIELDS_WITH_TOKEN_IDS))
