"""The events of a reply: the parser's, and those that only the router can know."""

from typing import Literal

from msgspec import Struct

from callgate_parsers.events import CallStart, Event


class ScoredToken(Struct, frozen=True):
    piece: bytes
    logprob: float
    alternatives: "tuple[ScoredToken, ...]" = ()

    @property
    def spelling(self) -> str:
        return self.piece.decode(errors="backslashreplace")


class Logprobs(Struct, frozen=True):
    """Comes before the events that these tokens gave."""

    tokens: list[ScoredToken]


class CallOpened(CallStart, frozen=True):
    """Takes the place of the parser's `CallStart`."""

    id: str


class Cached(Struct, frozen=True):
    """Comes first, if the engine found part of the prompt in its cache."""

    tokens: int


class Finish(Struct, frozen=True):
    """The last event of a choice. "calls" means that there are calls and that every one is complete."""

    reason: Literal["end", "calls", "length", "stop_string"]
    stop_string: str | None = None


ReplyEvent = Event | Cached | Logprobs | Finish


class Usage(Struct, frozen=True):
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    reasoning_tokens: int = 0  # Part of the output.
