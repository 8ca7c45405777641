"""Writes a reply's events as a Messages reply."""

import os
from itertools import groupby

import msgspec
from msgspec.structs import replace

from callgate_parsers.core.events import CallArguments, CallEnd, Reasoning, Text
from callgate_router.apis.anthropic.diagnostics import diagnostics
from callgate_router.apis.anthropic.errors import error_payload
from callgate_router.apis.anthropic.request import MessagesBody
from callgate_router.apis.serializer import (
    DeltaEvent,
    Json,
    is_json_object,
    named_event,
    prompt_fields,
)
from callgate_router.core.errors import RequestError
from callgate_router.core.events import (
    Cached,
    CallOpened,
    Finish,
    ReplyEvent,
    TokenIds,
    Usage,
    token_ids,
)

_STOP_REASONS = {
    "end": "end_turn",
    "calls": "tool_use",
    "length": "max_tokens",
    "stop_string": "stop_sequence",
}
# The type of the content block that each type of event belongs to.
_BLOCK_TYPES: dict[type, str] = {
    Text: "text",
    Reasoning: "thinking",
    CallOpened: "tool_use",
    CallArguments: "tool_use",
}
# Clients need every thinking block to have a signature. It is not checked when it comes back.
_THINKING_SIGNATURE = "Y2FsbGdhdGU="


class MessagesSerializer:
    """The `ReplySerializer` of the Messages API.

    A reply has one choice, whose content is a list of blocks: thinking, text and tool uses. A
    stream has at most one block open, and closes it before it opens the next.
    """

    def __init__(self, body: MessagesBody, model: str) -> None:
        self.streaming = bool(body.stream)
        self.id = f"msg_{os.urandom(16).hex()}"
        self._message_fields: Json = {
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": model,
        }
        self._has_diagnostics = bool(body.compare_with)
        self._token_ids: list[int] | None = [] if body.return_token_ids else None
        self._usage_at_start = Usage(0, 0, 0)
        self._started = False  # Whether `message_start` has been written.
        self._block_index = -1  # The index of the latest block.
        self._open_block_type: str | None = None
        self._finish = Finish("end")

    def full_body(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        [events] = choices
        finish = events[-1]
        assert isinstance(finish, Finish)
        blocks = _complete_blocks(events)
        if finish.reason == "length" and blocks and _has_unparsed_input(blocks[-1]):
            blocks[-1]["input"] = {}  # As at Anthropic, a call that was cut has no input.
        message = self._message_fields | {"content": blocks} | self._about_the_prompt(usage)
        if self._token_ids is not None:
            message["token_ids"] = token_ids(events)
        return msgspec.json.encode(message | _stop_fields(finish))

    def refusal_stream(self, error: RequestError) -> bytes:
        return b""

    def stream_start(self, choice_count: int, usage: Usage) -> bytes:
        """Write nothing yet, since `message_start` says how much of the prompt was cached.

        That is known only after the engine's first step.
        """
        self._usage_at_start = usage
        return b""

    def stream_events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        chunks = []
        if not self._started:
            cached_tokens = sum(event.tokens for event in events if type(event) is Cached)
            chunks.append(self._start_message(cached_tokens))
        for event in events:
            if isinstance(event, DeltaEvent):
                if self._open_block_type != _BLOCK_TYPES[type(event)]:
                    chunks.append(self._open_block(event))
                chunks.append(self._delta_event(_delta(event)))
            elif type(event) is CallOpened:
                chunks.append(self._open_block(event))
            elif type(event) is CallEnd:
                chunks.append(self._close_block())
            elif type(event) is Finish:
                self._finish = event
            elif type(event) is TokenIds and self._token_ids is not None:
                self._token_ids += event.ids
        return b"".join(chunks)

    def keep_alive(self) -> bytes:
        ping = named_event({"type": "ping"})
        if self._started:
            return ping
        return self._start_message(cached_tokens=0) + ping

    def stream_end(self, usage: Usage) -> bytes:
        totals: Json = {
            "type": "message_delta",
            "delta": _stop_fields(self._finish),
            "usage": _usage_fields(usage),
        }
        if self._token_ids is not None:
            totals["token_ids"] = self._token_ids
        return self._close_block() + named_event(totals) + named_event({"type": "message_stop"})

    def stream_error(self, error: RequestError) -> bytes:
        return named_event(error_payload(error))

    def _start_message(self, cached_tokens: int) -> bytes:
        self._started = True
        usage = replace(self._usage_at_start, cached_tokens=cached_tokens, output_tokens=0)
        message: Json = self._message_fields | {
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            **self._about_the_prompt(usage),
        }
        return named_event({"type": "message_start", "message": message})

    def _about_the_prompt(self, usage: Usage) -> Json:
        fields: Json = {"usage": _usage_fields(usage), **prompt_fields(usage)}
        if self._has_diagnostics:
            fields["diagnostics"] = diagnostics(usage)
        return fields

    def _open_block(self, first_event: ReplyEvent) -> bytes:
        """Close the open block, if any, and start an empty one for `first_event`."""
        end_of_previous = self._close_block()
        block = _block(first_event, text="")
        if block["type"] == "thinking":
            block["signature"] = ""  # In a stream, the signature is the block's last delta.
        self._block_index += 1
        self._open_block_type = block["type"]
        start = {"type": "content_block_start", "index": self._block_index, "content_block": block}
        return end_of_previous + named_event(start)

    def _close_block(self) -> bytes:
        block_type = self._open_block_type
        if block_type is None:
            return b""
        self._open_block_type = None
        stop = named_event({"type": "content_block_stop", "index": self._block_index})
        if block_type == "thinking":
            signature = {"type": "signature_delta", "signature": _THINKING_SIGNATURE}
            return self._delta_event(signature) + stop
        return stop

    def _delta_event(self, delta: Json) -> bytes:
        payload = {"type": "content_block_delta", "index": self._block_index, "delta": delta}
        return named_event(payload)


def _complete_blocks(events: list[ReplyEvent]) -> list[Json]:
    """Return a block for each call, and for each run of text or of reasoning."""
    content_events = (event for event in events if type(event) in _BLOCK_TYPES)
    blocks = []
    for _, group in groupby(content_events, _block_key):
        block_events = list(group)
        text = "".join(event.text for event in block_events if isinstance(event, DeltaEvent))
        blocks.append(_block(block_events[0], text))
    return blocks


def _block_key(event: ReplyEvent) -> object:
    """Return a value that is equal for consecutive events if they belong to one block."""
    return event.index if isinstance(event, CallOpened | CallArguments) else type(event)


def _block(first_event: ReplyEvent, text: str) -> Json:
    """Return the block that begins with `first_event`. For a call, `text` is its arguments."""
    if isinstance(first_event, CallOpened):
        return {
            "type": "tool_use",
            "id": first_event.id,
            "name": first_event.name,
            "input": _tool_input(text),
        }
    if isinstance(first_event, Reasoning):
        return {"type": "thinking", "thinking": text, "signature": _THINKING_SIGNATURE}
    return {"type": "text", "text": text}


def _tool_input(arguments: str) -> msgspec.Raw | Json:
    """Return a call's `input`, exactly as the model wrote it.

    `input` must be an object. Arguments that are not one are wrapped in one, so that they do not
    pass for a call with no input. They are not repaired.
    """
    if is_json_object(arguments):
        return msgspec.Raw(arguments.encode())
    return {"INVALID_JSON": arguments} if arguments else {}


def _has_unparsed_input(block: Json) -> bool:
    """Return whether a block is a call whose arguments were not a JSON object."""
    return block["type"] == "tool_use" and not isinstance(block["input"], msgspec.Raw)


def _delta(event: DeltaEvent) -> Json:
    if type(event) is Text:
        return {"type": "text_delta", "text": event.text}
    if type(event) is Reasoning:
        return {"type": "thinking_delta", "thinking": event.text}
    return {"type": "input_json_delta", "partial_json": event.text}


def _stop_fields(finish: Finish) -> Json:
    return {"stop_reason": _STOP_REASONS[finish.reason], "stop_sequence": finish.stop_string}


def _usage_fields(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.output_tokens,
    }
