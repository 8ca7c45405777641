"""What an API must provide to write one reply."""

from typing import Any, Protocol

from msgspec import DecodeError, Raw
from msgspec.json import decode, encode

from callgate_router.errors import RequestError
from callgate_router.events import ReplyEvent, Usage

Json = dict[str, Any]


def named_event(payload: Json) -> bytes:
    """A server-sent event that has its payload's `type` as its name."""
    return b"event: %s\ndata: %s\n\n" % (payload["type"].encode(), encode(payload))


class Wire(Protocol):
    @property
    def streaming(self) -> bool:
        """Whether the client asked for a stream."""

    def whole(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        """The body of a reply that is not streamed, from the events that a stream would have had."""

    def refusal(self, error: RequestError) -> bytes:
        """The whole stream, if this API tells of this refusal in one. Otherwise empty."""

    def opening(self, choices: int, usage: Usage) -> bytes:
        """The start of a stream. Only the prompt's size is known."""

    def events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        """The next part of a stream. May be empty."""

    def silence(self) -> bytes:
        """What keeps a stream with nothing to say open."""

    def closing(self, usage: Usage) -> bytes:
        """The end of a stream."""

    def failure(self, error: RequestError) -> bytes:
        """The end of a stream that failed."""


def is_an_object(arguments: str) -> bool:
    try:
        decode(arguments, type=dict[str, Raw])
    except (DecodeError, RecursionError):
        return False
    return True
