"""Writes a reply's events as a Chat Completions reply."""

import os

from msgspec.json import encode
from msgspec.structs import replace

from callgate_parsers.core.events import CallArguments, Reasoning, Text, collect
from callgate_router.apis.openai.chat_request import ChatBody
from callgate_router.apis.openai.envelope import EnvelopeSerializer, finish_fields
from callgate_router.apis.openai.logprobs import (
    chat_logprobs,
    output_scores,
    prompt_logprobs,
    prompt_scores,
)
from callgate_router.apis.serializer import Json, prompt_fields
from callgate_router.core.events import (
    CallOpened,
    Finish,
    Logprobs,
    ReplyEvent,
    TokenIds,
    Usage,
    token_ids,
)

_NO_CALL = -1
_NO_CHOICE = -1


class ChatSerializer(EnvelopeSerializer):
    """The `ReplySerializer` of Chat Completions."""

    __slots__ = (
        "_frames", "_has_old_functions", "_last_call", "_last_choice", "_last_frame",
        "_names_one_tool",
    )  # fmt: skip

    id_prefix = "chatcmpl"
    body_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def __init__(self, body: ChatBody, model: str) -> None:
        super().__init__(body, model)
        self._names_one_tool = body.names_one_tool
        self._has_old_functions = bool(body.functions)
        # A frame is a chunk with `%b` in place of its text.
        self._frames: dict[tuple[int, int], bytes] = {}  # By the choice and the call.
        self._last_choice, self._last_call, self._last_frame = _NO_CHOICE, _NO_CALL, b""

    def full_body(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        complete_choices = [
            {"index": index, "message": self._complete_message(events)}
            | self._token_fields(events)
            | self._finish_fields(events[-1])
            for index, events in enumerate(choices)
        ]
        fields = prompt_fields(usage)
        if scores := prompt_scores(choices[0]):
            fields["prompt_logprobs"] = prompt_logprobs(scores)
        return self._encode_body(complete_choices, usage, **fields)

    def stream_start(self, choice_count: int, usage: Usage) -> bytes:
        delta = {"role": "assistant", "content": ""}
        first, *others = (_chunk_choice(index, delta) for index in range(choice_count))
        first_chunk = self._encode_chunk_with(first, prompt_fields(usage))
        return first_chunk + b"".join(map(self._encode_chunk, others))

    def stream_events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        if len(events) == 1:
            event = events[0]
            if type(event) is Text or type(event) is CallArguments:
                # For speed: nearly every chunk differs from the one before only in its text.
                call = event.index if type(event) is CallArguments else _NO_CALL
                if choice != self._last_choice or call != self._last_call:
                    self._choose_frame(choice, call, event)
                return self._last_frame % encode(event.text)
        chunks = []
        for event in events:
            if type(event) is Finish:
                chunks.append(_chunk_choice(choice, {}) | self._finish_fields(event))
            elif delta := self._delta(event):
                chunks.append(_chunk_choice(choice, delta))
        if events and type(events[0]) in (TokenIds, Logprobs):
            # They go out with the step's first chunk, even if its tokens have given no text yet.
            chunks = chunks or [_chunk_choice(choice, {})]
            chunks[0] |= self._token_fields(events)
        return b"".join(map(self._encode_chunk, chunks))

    def _choose_frame(self, choice: int, call: int, event: Text | CallArguments) -> None:
        if (choice, call) not in self._frames:
            self._frames[choice, call] = self._make_frame(choice, event)
        self._last_choice, self._last_call = choice, call
        self._last_frame = self._frames[choice, call]

    def _make_frame(self, choice: int, event: Text | CallArguments) -> bytes:
        placeholder = os.urandom(8).hex()
        delta = self._delta(replace(event, text=placeholder))
        assert delta
        chunk = self._encode_chunk(_chunk_choice(choice, delta))
        return chunk.replace(b"%", b"%%").replace(encode(placeholder), b"%b")

    def _token_fields(self, events: list[ReplyEvent]) -> Json:
        fields: Json = {"logprobs": chat_logprobs(output_scores(events), self._spells_ids)}
        if self._with_token_ids:
            fields["token_ids"] = token_ids(events)
        return fields

    def _finish_fields(self, finish: ReplyEvent) -> Json:
        assert isinstance(finish, Finish)
        if finish.reason == "calls" and self._names_one_tool:
            # At OpenAI, a call that `tool_choice` named ends with "stop", not "tool_calls".
            return finish_fields(Finish("end"))
        if finish.reason == "calls" and self._has_old_functions:
            return finish_fields(finish) | {"finish_reason": "function_call"}
        return finish_fields(finish)

    def _delta(self, event: ReplyEvent) -> Json | None:
        """Return the `delta` that streams an event, or None if the API does not show the event."""
        if type(event) is Text:
            return {"content": event.text}
        if type(event) is CallArguments:
            return self._call_fields(
                [{"index": event.index, "function": {"arguments": event.text}}]
            )
        if type(event) is Reasoning:
            return _reasoning_fields(event.text)
        if type(event) is CallOpened:
            return self._call_fields([{"index": event.index} | _tool_call(event, arguments="")])
        return None

    def _complete_message(self, events: list[ReplyEvent]) -> Json:
        output = collect(events)
        has_only_calls = output.calls and not output.content
        content = None if has_only_calls else output.content
        message: Json = {"role": "assistant", "content": content, "refusal": None}
        if output.reasoning:
            message |= _reasoning_fields(output.reasoning)
        if output.calls:
            openings = [event for event in events if isinstance(event, CallOpened)]
            pairs = zip(openings, output.calls, strict=True)
            message |= self._call_fields([_tool_call(each, call.arguments) for each, call in pairs])
        return message

    def _call_fields(self, calls: list[Json]) -> Json:
        if self._has_old_functions:  # Such a reply has only one call.
            return {"function_call": calls[0]["function"]}
        return {"tool_calls": calls}


def _chunk_choice(index: int, delta: Json) -> Json:
    return {"index": index, "delta": delta, "logprobs": None, "finish_reason": None}


def _reasoning_fields(text: str) -> Json:
    """Return reasoning under both of its names, since clients read one or the other."""
    return {"reasoning": text, "reasoning_content": text}


def _tool_call(opening: CallOpened, arguments: str) -> Json:
    function = {"name": opening.name, "arguments": arguments}
    return {"id": opening.id, "type": "function", "function": function}
