"""The events of a reply: the parser's, and those that only the router can know."""

from typing import Literal

from msgspec import Struct

from callgate_parsers.core.events import CallStart, Event
from callgate_router.core.cache_miss import Comparison

CallOutcome = Literal[
    "valid", "repaired", "against_schema", "unknown_tool", "malformed", "truncated"
]


class ScoredToken(Struct, frozen=True):
    """A token's bytes with its log probability, and the likeliest others in its place."""

    piece: bytes
    logprob: float
    alternatives: "tuple[ScoredToken, ...]" = ()

    @property
    def spelling(self) -> str:
        return self.piece.decode(errors="backslashreplace")


class Logprobs(Struct, frozen=True):
    """The scores of some tokens. It comes before the events that those tokens gave."""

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

ReplyEvent = Event | Cached | Logprobs | Vector | Finish


class Usage(Struct, frozen=True):
    """The token counts of one request."""

    prompt_tokens: int
    cached_tokens: int  # Part of the prompt.
    output_tokens: int
    reasoning_tokens: int = 0  # Part of the output.
    comparison: Comparison | None = None  # With the request's `compare_with`, if that was found.
