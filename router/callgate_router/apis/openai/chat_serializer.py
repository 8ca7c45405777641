"""Writes a reply's events as a Chat Completions reply."""

import os

from msgspec.json import encode
from msgspec.structs import replace

from callgate_parsers.core.events import CallArguments, Reasoning, Text, collect
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.openai.envelope import EnvelopeSerializer, finish_fields
from callgate_router.apis.serializer import Json
from callgate_router.core.events import CallOpened, Finish, Logprobs, ReplyEvent, ScoredToken, Usage


class ChatSerializer(EnvelopeSerializer):
    """The `ReplySerializer` of Chat Completions."""

    id_prefix = "chatcmpl"
    body_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def __init__(self, body: ChatBody, model: str) -> None:
        super().__init__(body, model)
        self._names_one_tool = body.names_one_tool
        # A frame is the bytes of a chunk before and after its text. The key is the index of the
        # choice, and that of the call, or None for the choice's text.
        self._frames: dict[tuple[int, int | None], list[bytes]] = {}

    def full_body(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        complete_choices = [
            _complete_choice(index, events) | self._finish_fields(events[-1])
            for index, events in enumerate(choices)
        ]
        return self._encode_body(complete_choices, usage)

    def stream_start(self, choice_count: int, usage: Usage) -> bytes:
        first_delta = {"role": "assistant", "content": ""}
        return b"".join(self._delta_chunk(choice, first_delta) for choice in range(choice_count))

    def stream_events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        if len(events) == 1:
            event = events[0]
            if type(event) is Text or type(event) is CallArguments:
                return self._framed_chunk(choice, event)
        chunks = []
        pending_logprobs: list[ScoredToken] = []  # They go out with the next chunk.
        for event in events:
            if type(event) is Logprobs:
                pending_logprobs += event.tokens
            elif type(event) is Finish:
                finish = self._finish_fields(event)
                chunks.append(self._delta_chunk(choice, {}, pending_logprobs, **finish))
                pending_logprobs = []
            elif delta := _delta(event):
                chunks.append(self._delta_chunk(choice, delta, pending_logprobs))
                pending_logprobs = []
        if pending_logprobs:
            chunks.append(self._delta_chunk(choice, {}, pending_logprobs))
        return b"".join(chunks)

    def _framed_chunk(self, choice: int, event: Text | CallArguments) -> bytes:
        """Return the chunk for a lone piece of text or arguments, encoding only that piece.

        This is the fast path: nearly every chunk is one of these, and they differ only in the text.
        """
        key = (choice, event.index if type(event) is CallArguments else None)
        frame = self._frames.get(key)
        if not frame:
            frame = self._make_frame(choice, event)
            self._frames[key] = frame
        return encode(event.text).join(frame)

    def _make_frame(self, choice: int, event: Text | CallArguments) -> list[bytes]:
        """Write a chunk whose text is a random placeholder, and split it at the placeholder."""
        placeholder = os.urandom(8).hex()
        delta = _delta(replace(event, text=placeholder))
        assert delta
        return self._delta_chunk(choice, delta).split(encode(placeholder))

    def _delta_chunk(
        self, choice: int, delta: Json, scored: list[ScoredToken] | None = None, **finish: object
    ) -> bytes:
        logprobs = _logprobs_fields(scored) if scored else None
        return self._encode_chunk(
            {"index": choice, "delta": delta, "logprobs": logprobs, "finish_reason": None, **finish}
        )

    def _finish_fields(self, finish: ReplyEvent) -> Json:
        assert isinstance(finish, Finish)
        if self._names_one_tool and finish.reason == "calls":
            # At OpenAI, a call that `tool_choice` named ends with "stop", not "tool_calls".
            return finish_fields(Finish("end"))
        return finish_fields(finish)


def _delta(event: ReplyEvent) -> Json | None:
    """Return the `delta` that streams an event, or None if the API does not show the event."""
    if type(event) is Text:
        return {"content": event.text}
    if type(event) is CallArguments:
        return {"tool_calls": [{"index": event.index, "function": {"arguments": event.text}}]}
    if type(event) is Reasoning:
        return _reasoning_fields(event.text)
    if type(event) is CallOpened:
        return {"tool_calls": [{"index": event.index} | _tool_call(event, arguments="")]}
    return None


def _complete_choice(index: int, events: list[ReplyEvent]) -> Json:
    scored = [token for event in events if isinstance(event, Logprobs) for token in event.tokens]
    logprobs = _logprobs_fields(scored) if scored else None
    return {"index": index, "message": _complete_message(events), "logprobs": logprobs}


def _complete_message(events: list[ReplyEvent]) -> Json:
    output = collect(events)
    has_only_calls = output.calls and not output.content
    content = None if has_only_calls else output.content
    message: Json = {"role": "assistant", "content": content, "refusal": None}
    if output.reasoning:
        message |= _reasoning_fields(output.reasoning)
    if output.calls:
        openings = [event for event in events if isinstance(event, CallOpened)]
        message["tool_calls"] = [
            _tool_call(opening, call.arguments)
            for opening, call in zip(openings, output.calls, strict=True)
        ]
    return message


def _reasoning_fields(text: str) -> Json:
    """Return reasoning under both of its names, since clients read one or the other."""
    return {"reasoning": text, "reasoning_content": text}


def _tool_call(opening: CallOpened, arguments: str) -> Json:
    function = {"name": opening.name, "arguments": arguments}
    return {"id": opening.id, "type": "function", "function": function}


def _logprobs_fields(tokens: list[ScoredToken]) -> Json:
    content = [
        _token_logprob(token) | {"top_logprobs": list(map(_token_logprob, token.alternatives))}
        for token in tokens
    ]
    return {"content": content, "refusal": None}


def _token_logprob(token: ScoredToken) -> Json:
    return {"token": token.spelling, "logprob": token.logprob, "bytes": list(token.piece)}
