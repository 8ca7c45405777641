"""The events of a reply: the parser's, and those that only the router can know."""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from callgate_parsers.core.events import CallStart, Event
from callgate_router.core.cache_miss import Comparison
from callgate_router.core.ids import Ids

CallOutcome = Literal[
    "valid", "repaired", "against_schema", "unknown_tool", "malformed", "truncated"
]
HistoryOutcome = Literal["new", "exact", "rendered"]
"""How a prompt with `exact_history` was built. "new" says that it has no reply yet."""


class ScoredToken(Struct, frozen=True, gc=False):
    """A token with its log probability, and the likeliest others in its place."""

    id: int
    piece: bytes
    logprob: float | None  # None for a prompt's first token, which nothing predicts.
    alternatives: "tuple[ScoredToken, ...]" = ()
    rank: int | None = None  # Known only within a prompt. The likeliest token has 1.

    def spelling(self, as_id: bool = False) -> str:
        return f"token_id:{self.id}" if as_id else self.piece.decode(errors="backslashreplace")


class Echo(Struct, frozen=True):
    """The prompt's text, with which a completion begins if the client asked for `echo`."""

    text: str
    added_tokens: int  # How many tokens the tokenizer has put before the text.


class PromptLogprobs(Struct, frozen=True):
    """The scores of the prompt. They stay packed until a serializer needs them."""

    unpack: Callable[[], Iterator[ScoredToken]]
    size: int  # How many tokens they score, with the alternatives.


class TokenIds(Struct, frozen=True):
    """The ids of some generated tokens. It comes before the events that those tokens gave."""

    ids: list[int]


class Logprobs(Struct, frozen=True):
    """The scores of some generated tokens. It comes where `TokenIds` does."""

    tokens: list[ScoredToken]


class CallOpened(CallStart, frozen=True):
    """The start of a call, with the id that the router gave it. It replaces `CallStart`."""

    id: str


class Cached(Struct, frozen=True):
    """How many tokens of the prompt the engine had cached. It comes first, if there were any."""

    tokens: int


class Vector(Struct, frozen=True):
    """An embedding, or a score as its one value. It is all that such a choice has."""

    data: bytes  # Little-endian float32.


class Finish(Struct, frozen=True):
    """The last event of a choice. "calls" means that it has calls, all of them complete."""

    reason: Literal["end", "calls", "length", "stop_string"]
    stop_string: str | None = None


# OpenAI's word for each reason, which usage records have too.
FINISH_REASONS = {"end": "stop", "stop_string": "stop", "length": "length", "calls": "tool_calls"}

ReplyEvent = Event | Cached | Echo | PromptLogprobs | TokenIds | Logprobs | Vector | Finish


def token_ids(events: list[ReplyEvent]) -> list[int]:
    return [id for event in events if type(event) is TokenIds for id in event.ids]


class Usage(Struct, frozen=True):
    """The token counts of one request, and what else a reply may say about its prompts."""

    prompt_tokens: int
    cached_tokens: int  # Part of the prompt.
    output_tokens: int
    reasoning_tokens: int = 0  # Part of the output.
    comparison: Comparison | None = None  # With the request's `compare_with`, if that was found.
    history: HistoryOutcome | None = None
    prompts: tuple[Ids, ...] = ()  # Only if the client asked for token ids.
