"""Events as a Messages reply."""

import os
from itertools import groupby

import msgspec

from callgate_parsers.events import CallArguments, CallEnd, Reasoning, Text
from callgate_router.apis.anthropic.errors import error_payload
from callgate_router.apis.wire import Json, is_an_object, named_event
from callgate_router.errors import RequestError
from callgate_router.events import Cached, CallOpened, Finish, ReplyEvent, Usage

_STOP_REASONS = {"end": "end_turn", "calls": "tool_use", "length": "max_tokens", "stop_string": "stop_sequence"}
_SIGNATURE = "Y2FsbGdhdGU="  # Clients need one. It is not checked when it comes back.
_BLOCKS: dict[type, str] = {
    Text: "text",
    Reasoning: "thinking",
    CallOpened: "tool_use",
    CallArguments: "tool_use",
}


class MessagesWire:
    def __init__(self, model: str, streaming: bool) -> None:
        self.streaming = streaming
        self._head = {"id": f"msg_{os.urandom(16).hex()}", "type": "message", "role": "assistant", "model": model}
        self._prompt_tokens = 0
        self._started = False
        self._index = -1
        self._open: str | None = None  # The type of the open block.
        self._finish = Finish("end")

    def whole(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        [events], content = choices, []
        for _, run in groupby((event for event in events if type(event) in _BLOCKS), _block_key):
            first, *_ = parts = list(run)
            text = "".join(each.text for each in parts if isinstance(each, Text | Reasoning | CallArguments))
            content.append(_block(first, text))
        assert isinstance(events[-1], Finish)
        if events[-1].reason == "length" and content and type(content[-1].get("input")) is dict:
            content[-1]["input"] = {}  # As at Anthropic, a call that was cut has no input.
        return msgspec.json.encode(self._head | {"content": content, "usage": _usage(usage)} | _stop(events[-1]))

    def refusal(self, error: RequestError) -> bytes:
        return b""

    def opening(self, choices: int, usage: Usage) -> bytes:
        """`message_start` waits for the engine's first step, which tells how much of the prompt was cached."""
        self._prompt_tokens = usage.prompt_tokens
        return b""

    def events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        parts = [] if self._started else [self._start(sum(each.tokens for each in events if type(each) is Cached))]
        for event in events:
            if isinstance(event, Text | Reasoning | CallArguments):
                if self._open != _BLOCKS[type(event)]:
                    parts.append(self._open_block(event))
                parts.append(self._delta(_piece(event)))
            elif type(event) is CallOpened:
                parts.append(self._open_block(event))
            elif type(event) is CallEnd:
                parts.append(self._close_block())
            elif type(event) is Finish:
                self._finish = event
        return b"".join(parts)

    def silence(self) -> bytes:
        return (b"" if self._started else self._start(0)) + named_event({"type": "ping"})

    def closing(self, usage: Usage) -> bytes:
        totals = named_event({"type": "message_delta", "delta": _stop(self._finish), "usage": _usage(usage)})
        return self._close_block() + totals + named_event({"type": "message_stop"})

    def failure(self, error: RequestError) -> bytes:
        return named_event(error_payload(error))

    def _start(self, cached_tokens: int) -> bytes:
        self._started = True
        usage = _usage(Usage(self._prompt_tokens, cached_tokens, 0))
        message: Json = self._head | {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
        return named_event({"type": "message_start", "message": message})

    def _open_block(self, event: ReplyEvent) -> bytes:
        before, block = self._close_block(), _block(event, "")
        self._index, self._open = self._index + 1, block["type"]
        unsigned = block | {"signature": ""} if self._open == "thinking" else block
        return before + named_event({"type": "content_block_start", "index": self._index, "content_block": unsigned})

    def _close_block(self) -> bytes:
        kind, self._open = self._open, None
        signature = self._delta({"type": "signature_delta", "signature": _SIGNATURE}) if kind == "thinking" else b""
        return signature + named_event({"type": "content_block_stop", "index": self._index}) if kind else b""

    def _delta(self, delta: Json) -> bytes:
        return named_event({"type": "content_block_delta", "index": self._index, "delta": delta})


def _block_key(event: ReplyEvent) -> object:
    return event.index if isinstance(event, CallOpened | CallArguments) else type(event)


def _block(first: ReplyEvent, text: str) -> Json:
    if isinstance(first, CallOpened):
        return {"type": "tool_use", "id": first.id, "name": first.name, "input": _input(text)}
    if isinstance(first, Reasoning):
        return {"type": "thinking", "thinking": text, "signature": _SIGNATURE}
    return {"type": "text", "text": text}


def _input(arguments: str) -> msgspec.Raw | Json:
    """As the model wrote it. What is no JSON object is not repaired, and must not pass for a call with no input."""
    if is_an_object(arguments):
        return msgspec.Raw(arguments.encode())
    return {"INVALID_JSON": arguments} if arguments else {}


def _piece(event: Text | Reasoning | CallArguments) -> Json:
    if type(event) is Text:
        return {"type": "text_delta", "text": event.text}
    if type(event) is Reasoning:
        return {"type": "thinking_delta", "thinking": event.text}
    return {"type": "input_json_delta", "partial_json": event.text}


def _stop(finish: Finish) -> Json:
    return {"stop_reason": _STOP_REASONS[finish.reason], "stop_sequence": finish.stop_string}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.output_tokens,
    }
