"""Events as a Responses reply."""

import os
import time
from collections.abc import Iterable, Iterator

import msgspec

from callgate_parsers.events import CallArguments, CallEnd, Reasoning, Text
from callgate_router.apis.responses.output import (
    CALL_ITEMS,
    FunctionCallItem,
    MessageItem,
    OutputItem,
    ReasoningItem,
)
from callgate_router.apis.responses.request import ResponsesBody
from callgate_router.apis.responses.toolbox import Toolbox
from callgate_router.apis.wire import Json, named_event
from callgate_router.errors import RequestError
from callgate_router.events import CallOpened, Finish, ReplyEvent, Usage


def response_of(item_id: str) -> str:
    """An item's id holds that of its response."""
    return f"resp_{item_id.partition('_')[2][:32]}"


class ResponsesWire:
    def __init__(self, body: ResponsesBody, model: str, toolbox: Toolbox) -> None:
        self.streaming = bool(body.stream)
        self._random = os.urandom(16).hex()
        self.response = _unstarted(f"resp_{self._random}", body, model)  # Whole once the reply has been written.
        self._toolbox = toolbox
        self._items: list[OutputItem] = []
        self._open: OutputItem | None = None
        self._broken: FunctionCallItem | None = None  # Until it is known whether the token limit cut it.
        self._cut = False
        self._number = -1

    def whole(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        list(self._told(choices[0]))
        self._end(usage)
        return msgspec.json.encode(self.response)

    def refusal(self, error: RequestError) -> bytes:
        """Codex shortens its history only if it hears of an overflow in the stream."""
        return self._state("created") + self.failure(error) if error.overflow else b""

    def opening(self, choices: int, usage: Usage) -> bytes:
        return self._state("created") + self._state("in_progress")

    def events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        return self._write(self._told(events))

    def silence(self) -> bytes:
        return b": waiting\n\n"

    def closing(self, usage: Usage) -> bytes:
        self._end(usage)
        return self._state(self.response["status"])

    def failure(self, error: RequestError) -> bytes:
        cause = {"code": error.code if error.overflow else "server_error", "message": error.message}
        if self._open:
            self._open.status = "incomplete"
        self.response |= {"status": "failed", "error": cause, "output": [each.item for each in self._items]}
        return self._state("failed")

    def _told(self, events: list[ReplyEvent]) -> Iterator[Json]:
        for event in events:
            if isinstance(event, Text | Reasoning | CallArguments):
                kind = MessageItem if type(event) is Text else ReasoningItem
                if type(event) is not CallArguments and type(self._open) is not kind:
                    yield from self._begin(kind(*self._next_place()))
                if self._open and (delta := self._open.add(event.text)):
                    yield delta
            elif type(event) is CallOpened:
                address = self._toolbox.address(event.name)
                yield from self._begin(CALL_ITEMS[address.kind](*self._next_place(), event.id, address))
            elif type(event) is CallEnd and isinstance(self._open, FunctionCallItem) and not event.complete:
                self._open.status, self._broken, self._open = "incomplete", self._open, None
            elif type(event) is CallEnd:
                yield from self._close("completed")
            elif type(event) is Finish:
                self._cut = event.reason == "length"
                self._broken = None if self._cut else self._broken
                yield from self._close("incomplete" if self._cut else "completed")

    def _next_place(self) -> tuple[str, int]:
        return f"{self._random}{len(self._items):04x}", len(self._items)

    def _begin(self, item: OutputItem) -> Iterator[Json]:
        yield from self._close("completed")
        self._items.append(item)
        self._open = item
        yield from item.opened()

    def _close(self, status: str) -> Iterator[Json]:
        """Clients run every call that is done. One that they cannot read is done too, so that they tell the model."""
        item, broken, self._open, self._broken = self._open, self._broken, None, None
        if broken and not broken.is_readable:
            yield from broken.closed("incomplete")
        if item:
            yield from item.closed(status)

    def _end(self, usage: Usage) -> None:
        self.response |= {"output": [each.item for each in self._items], "usage": _usage(usage)}
        if self._cut:
            self.response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        else:
            self.response |= {"status": "completed", "completed_at": int(time.time())}

    def _state(self, name: str) -> bytes:
        return self._write([{"type": f"response.{name}", "response": self.response}])

    def _write(self, payloads: Iterable[Json]) -> bytes:
        parts = []
        for payload in payloads:
            payload["sequence_number"] = self._number = self._number + 1
            parts.append(named_event(payload))
        return b"".join(parts)


def _unstarted(id: str, body: ResponsesBody, model: str) -> Json:
    return {
        "id": id,
        "object": "response",
        "created_at": int(time.time()),
        "status": "in_progress",
        "model": model,
        "output": [],
        "usage": None,
        "error": None,
        "incomplete_details": None,
        "instructions": body.instructions,
        "previous_response_id": body.previous_response_id,
        "store": body.store is not False,
        "tools": body.tools or [],
        "tool_choice": body.tool_choice or "auto",
        "parallel_tool_calls": body.parallel_tool_calls is not False,
        "max_output_tokens": body.max_output_tokens,
        "temperature": body.temperature,
        "top_p": body.top_p,
        "reasoning": body.reasoning,
        "text": body.text or {"format": {"type": "text"}},
        "metadata": body.metadata or {},
        "truncation": "disabled",
    }


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
    }
