"""The interface that each API implements to write a reply, and the code that they share."""

from typing import Any, Protocol

from msgspec import DecodeError, Raw
from msgspec.json import decode, encode

from callgate_parsers.core.events import CallArguments, Reasoning, Text
from callgate_router.core.errors import RequestError
from callgate_router.core.events import ReplyEvent, Usage

Json = dict[str, Any]
DeltaEvent = Text | Reasoning | CallArguments  # The events that carry a piece of text.

KEEP_ALIVE_COMMENT = b": waiting\n\n"  # A comment among server-sent events, which clients skip.


class WholeSerializer(Protocol):
    """Writes the events of one reply as the bytes that its API specifies."""

    @property
    def id(self) -> str:
        """The id that the reply has in its body."""

    @property
    def streaming(self) -> bool:
        """Whether the client asked for a stream. Only a `ReplySerializer` can write one."""

    def full_body(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        """Return the body of a reply that is not streamed, given all the events of each choice."""


class ReplySerializer(WholeSerializer, Protocol):
    """The serializer of an API that can stream.

    A stream is `stream_start`, then any number of `stream_events` and `keep_alive`, then
    `stream_end` or `stream_error`.
    """

    def refusal_stream(self, error: RequestError) -> bytes:
        """Return a complete stream that reports a refused request.

        The result is empty if this API reports this refusal with an HTTP status, as is usual.
        """

    def stream_start(self, choice_count: int, usage: Usage) -> bytes:
        """Return the start of a stream of so many choices. `usage` has only the prompt's size."""

    def stream_events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        """Return the next part of the stream, which may be empty. This runs for every token."""

    def keep_alive(self) -> bytes:
        """Return a keep-alive message, for a stream that has had nothing to send for a while."""

    def stream_end(self, usage: Usage) -> bytes:
        """Return the end of a stream that finished normally."""

    def stream_error(self, error: RequestError) -> bytes:
        """Return the end of a stream that failed after it began."""


def named_event(payload: Json) -> bytes:
    """Encode `payload` as a server-sent event whose name is the payload's `type`."""
    return b"event: %s\ndata: %s\n\n" % (payload["type"].encode(), encode(payload))


def prompt_fields(usage: Usage) -> Json:
    """Return what a reply to a conversation says of its prompt, if the client has asked."""
    fields: Json = {"history": usage.history} if usage.history else {}
    if usage.prompts:
        fields["prompt_token_ids"] = usage.prompts[0].tolist()
    return fields


def list_object(items: list[Json], limit: int) -> Json:
    """Return a page of one of OpenAI's lists. An item beyond the `limit` shows that more follow."""
    shown = items[:limit]
    return {
        "object": "list",
        "data": shown,
        "first_id": shown[0]["id"] if shown else None,
        "last_id": shown[-1]["id"] if shown else None,
        "has_more": len(items) > limit,
    }


def is_json_object(text: str) -> bool:
    try:
        decode(text, type=dict[str, Raw])
    except (DecodeError, RecursionError):
        return False
    return True
