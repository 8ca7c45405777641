"""Writes a reply's events as a Responses reply."""

import os
import time
from collections.abc import Iterable, Iterator

import msgspec

from callgate_parsers.core.events import CallArguments, CallEnd, Text
from callgate_router.apis.responses.diagnostics import diagnostics
from callgate_router.apis.responses.output_items import (
    CALL_ITEM_CLASSES,
    CallItem,
    MessageItem,
    OutputItem,
    ReasoningItem,
)
from callgate_router.apis.responses.request import ResponsesBody
from callgate_router.apis.responses.tool_mapping import ToolMapping
from callgate_router.apis.serializer import (
    KEEP_ALIVE_COMMENT,
    DeltaEvent,
    Json,
    named_event,
    prompt_fields,
)
from callgate_router.core.errors import RequestError, too_large
from callgate_router.core.events import CallOpened, Finish, ReplyEvent, TokenIds, Usage

MAX_REPEATED_BYTES = 4 * 2**20  # A stream has them three times.
# A response's id is `resp_` and these random digits. The id of each of its items is a prefix such
# as `msg_`, the same digits, and the item's index.
_ID_DIGITS = 32


def response_id_of(item_id: str) -> str:
    """Return the id of the response that an output item belongs to."""
    _, _, id_suffix = item_id.partition("_")
    return f"resp_{id_suffix[:_ID_DIGITS]}"


class ResponsesSerializer:
    """The `ReplySerializer` of the Responses API.

    A reply has one choice, whose output is a list of items. At most one item is open at a time.
    `response` is the response object, which is complete once the reply has been written.

    Clients run every call that gets a `done` event, whatever its status. So a broken call gets none
    if the token limit cut it, or if its arguments look complete. Any other broken call does get
    one: the client then fails to parse it, and tells the model.
    """

    def __init__(self, body: ResponsesBody, model: str, tool_mapping: ToolMapping) -> None:
        self.streaming = bool(body.stream)
        self._id_digits = os.urandom(_ID_DIGITS // 2).hex()
        self.id = f"resp_{self._id_digits}"
        self.response = _initial_response(self.id, body, model)
        if len(msgspec.json.encode(self.response)) > MAX_REPEATED_BYTES:
            fields = "`instructions`, `tools` and `metadata`, which a response repeats,"
            raise too_large(f"{fields} are over {MAX_REPEATED_BYTES} bytes.")
        self._tool_mapping = tool_mapping
        self._has_diagnostics = bool(body.compare_with)
        self._token_ids: list[int] | None = [] if body.return_token_ids else None
        self._items: list[OutputItem] = []
        self._open_item: OutputItem | None = None
        # A broken call waits here until it is known whether the token limit cut it.
        self._broken_call: CallItem | None = None
        self._hit_token_limit = False
        self._sequence_number = -1  # That of the latest stream event.

    def full_body(self, choices: list[list[ReplyEvent]], usage: Usage) -> bytes:
        for _ in self._apply_events(choices[0]):
            pass  # Only the items that this builds are needed, and not the stream's events.
        self._complete_response(usage)
        return msgspec.json.encode(self.response)

    def refusal_stream(self, error: RequestError) -> bytes:
        """Report a context overflow inside a stream. Only then does Codex shorten its history."""
        if not error.overflow:
            return b""
        return self._response_event("created") + self.stream_error(error)

    def stream_start(self, choice_count: int, usage: Usage) -> bytes:
        return self._response_event("created") + self._response_event("in_progress")

    def stream_events(self, choice: int, events: list[ReplyEvent]) -> bytes:
        return self._encode_events(self._apply_events(events))

    def keep_alive(self) -> bytes:
        return KEEP_ALIVE_COMMENT

    def stream_end(self, usage: Usage) -> bytes:
        self._complete_response(usage)
        return self._response_event(self.response["status"])

    def stream_error(self, error: RequestError) -> bytes:
        if self._open_item:
            self._open_item.status = "incomplete"
        code = error.code if error.overflow else "server_error"
        self.response |= {
            "status": "failed",
            "error": {"code": code, "message": error.message},
            "output": [item.to_json() for item in self._items],
        }
        return self._response_event("failed")

    def _apply_events(self, events: list[ReplyEvent]) -> Iterator[Json]:
        """Update the output items, and yield the payloads of the stream events that say so."""
        for event in events:
            # This first branch runs for every token, so it is written out here for speed.
            if isinstance(event, DeltaEvent):
                if type(event) is not CallArguments:
                    item_class = MessageItem if type(event) is Text else ReasoningItem
                    if type(self._open_item) is not item_class:
                        item = item_class(self._next_id_suffix(), output_index=len(self._items))
                        yield from self._start_item(item)
                if self._open_item:
                    delta = self._open_item.append(event.text)
                    if delta:
                        yield delta
            elif type(event) is CallOpened:
                yield from self._start_item(self._new_call_item(event))
            elif type(event) is CallEnd:
                yield from self._end_call(event)
            elif type(event) is Finish:
                yield from self._end_output(event)
            elif type(event) is TokenIds and self._token_ids is not None:
                self._token_ids += event.ids

    def _next_id_suffix(self) -> str:
        return f"{self._id_digits}{len(self._items):04x}"

    def _new_call_item(self, call: CallOpened) -> CallItem:
        tool = self._tool_mapping.client_tool(call.name)
        return CALL_ITEM_CLASSES[tool.type](
            id_suffix=self._next_id_suffix(),
            output_index=len(self._items),
            call_id=call.id,
            tool=tool,
        )

    def _start_item(self, item: OutputItem) -> Iterator[Json]:
        yield from self._close_items("completed")
        self._items.append(item)
        self._open_item = item
        yield from item.open()

    def _end_call(self, end: CallEnd) -> Iterator[Json]:
        if isinstance(self._open_item, CallItem) and not end.complete:
            self._open_item.status = "incomplete"
            self._broken_call = self._open_item
            self._open_item = None
        else:
            yield from self._close_items("completed")

    def _end_output(self, finish: Finish) -> Iterator[Json]:
        self._hit_token_limit = finish.reason == "length"
        if self._hit_token_limit:
            self._broken_call = None  # It was cut, so it gets no `done` event.
            yield from self._close_items("incomplete")
        else:
            yield from self._close_items("completed")

    def _close_items(self, status: str) -> Iterator[Json]:
        """Settle the broken call that is waiting, if any, and close the open item with `status`."""
        broken_call = self._broken_call
        open_item = self._open_item
        self._broken_call = None
        self._open_item = None
        if broken_call and not broken_call.looks_complete:
            yield from broken_call.close("incomplete")
        if open_item:
            yield from open_item.close(status)

    def _complete_response(self, usage: Usage) -> None:
        self.response["output"] = [item.to_json() for item in self._items]
        self.response["usage"] = _usage_fields(usage)
        self.response |= prompt_fields(usage)
        if self._token_ids is not None:
            self.response["token_ids"] = self._token_ids
        if self._has_diagnostics:
            self.response["prompt_cache_diagnostics"] = diagnostics(usage)
        if self._hit_token_limit:
            self.response["status"] = "incomplete"
            self.response["incomplete_details"] = {"reason": "max_output_tokens"}
        else:
            self.response["status"] = "completed"
            self.response["completed_at"] = int(time.time())

    def _response_event(self, name: str) -> bytes:
        """Return the stream event `response.NAME`, which carries the whole response object."""
        return self._encode_events([{"type": f"response.{name}", "response": self.response}])

    def _encode_events(self, payloads: Iterable[Json]) -> bytes:
        chunks = []
        for payload in payloads:
            self._sequence_number += 1
            payload["sequence_number"] = self._sequence_number
            chunks.append(named_event(payload))
        return b"".join(chunks)


def _initial_response(response_id: str, body: ResponsesBody, model: str) -> Json:
    """Return the response object before any output. Much of it repeats the request."""
    return {
        "id": response_id,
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


def _usage_fields(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
    }
