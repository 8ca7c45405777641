"""What an API must provide to write one reply."""

from typing import Protocol

from callgate_router.errors import RequestError
from callgate_router.events import ReplyEvent, Usage


class Wire(Protocol):
    @property
    def streaming(self) -> bool:
        """Whether the client asked for a stream."""

    def whole(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        """The body of a reply that is not streamed, from the events that a stream would have had."""

    def opening(self, choices: int) -> bytes:
        """The start of a stream."""

    def events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        """The next part of a stream. May be empty."""

    def silence(self) -> bytes:
        """What keeps a stream with nothing to say open."""

    def closing(self, usage: Usage) -> bytes:
        """The end of a stream."""

    def failure(self, error: RequestError) -> bytes:
        """The end of a stream that failed."""
