"""The events of one choice, kept until they are all needed."""

from typing import cast

from callgate_parsers.core.events import CallArguments, Event, Reasoning, Text, coalesce
from callgate_router.core.events import Logprobs, ReplyEvent, TokenIds, token_ids

_JOIN_EVERY_EVENTS = 256
_EVENT_BYTES = 64
_ID_BYTES = 8
_SCORED_TOKEN_BYTES = 128


class EventLog:
    """A list of events in which pieces of text are joined now and then.

    An event takes about thirty times the memory of the token in it.
    """

    def __init__(self) -> None:
        self._joined: list[ReplyEvent] = []
        self._recent: list[ReplyEvent] = []

    @property
    def events(self) -> list[ReplyEvent]:
        return self._joined + self._recent

    def add(self, events: list[ReplyEvent]) -> int:
        """Append events. Return about how many bytes the log has grown by, in steps."""
        self._recent += events
        if len(self._recent) < _JOIN_EVERY_EVENTS:
            return 0
        # Ids and scores come with every token, and would keep the pieces of text apart.
        ids = token_ids(self._recent)
        scores = [event for event in self._recent if type(event) is Logprobs]
        others = [event for event in self._recent if type(event) not in (TokenIds, Logprobs)]
        joined: list[ReplyEvent] = [TokenIds(ids)] if ids else []
        joined += scores
        joined += coalesce(cast(list[Event], others))  # It passes other events through.
        self._joined += joined
        self._recent = []
        return sum(map(_size, joined))


def _size(event: ReplyEvent) -> int:
    if isinstance(event, Text | Reasoning | CallArguments):
        return _EVENT_BYTES + len(event.text)
    if isinstance(event, TokenIds):
        return _ID_BYTES * len(event.ids)
    if isinstance(event, Logprobs):
        return sum(_SCORED_TOKEN_BYTES * (1 + len(token.alternatives)) for token in event.tokens)
    return _EVENT_BYTES
