"""The items of a response's `output`: messages, reasoning and three types of call.

An item is opened, grows piece by piece, and is closed. Each step returns the payloads of the stream
events that report it.
"""

from collections.abc import Iterator
from typing import ClassVar

from msgspec import Raw

from callgate_router.apis.responses.custom_input import CustomInputDecoder
from callgate_router.apis.responses.tool_mapping import TOOL_SEARCH, ClientTool
from callgate_router.apis.serializer import Json, is_json_object


class OutputItem:
    """The base class of the items, which collects an item's text and writes the common events."""

    id_prefix: ClassVar[str]
    event_prefix: ClassVar[str]  # The names of its `.delta` and `.done` events begin with this.
    text_field: ClassVar[str]  # The field in which its `.done` event has the complete text.

    def __init__(self, id_suffix: str, output_index: int) -> None:
        self.status = "in_progress"
        self._id = f"{self.id_prefix}_{id_suffix}"
        self._output_index = output_index
        # The fields that its `.delta` and `.done` events all have.
        self._event_fields: Json = {"item_id": self._id, "output_index": output_index}
        self._pieces: list[str] = []

    def to_json(self) -> Json:
        """Return the item as it stands now."""
        return {"id": self._id, "status": self.status} | self._item_fields("".join(self._pieces))

    def open(self) -> Iterator[Json]:
        yield self._item_event("response.output_item.added")

    def append(self, text: str) -> Json | None:
        """Add a piece of text, and return its event, if it has one. This runs for every token."""
        self._pieces.append(text)
        return {"type": f"{self.event_prefix}.delta", **self._event_fields, "delta": text}

    def close(self, status: str) -> Iterator[Json]:
        self.status = status
        yield from self._text_done_events("".join(self._pieces))
        yield self._item_event("response.output_item.done")

    def _item_event(self, event_type: str) -> Json:
        return {"type": event_type, "output_index": self._output_index, "item": self.to_json()}

    def _text_done_events(self, text: str) -> Iterator[Json]:
        """Yield the events that repeat the complete text, just before the item is done."""
        yield {"type": f"{self.event_prefix}.done", **self._event_fields, self.text_field: text}

    def _item_fields(self, text: str) -> Json:
        """Return the fields that are particular to this type of item."""
        raise NotImplementedError


class _ContentPartItem(OutputItem):
    """An item whose text is in a content part, which has events of its own. There is one part."""

    text_field = "text"

    def open(self) -> Iterator[Json]:
        yield from super().open()
        self._event_fields["content_index"] = 0
        yield self._part_event("response.content_part.added", text="")

    def _text_done_events(self, text: str) -> Iterator[Json]:
        yield from super()._text_done_events(text)
        yield self._part_event("response.content_part.done", text)

    def _part_event(self, event_type: str, text: str) -> Json:
        return {
            "type": event_type,
            "item_id": self._id,
            "output_index": self._output_index,
            "content_index": 0,
            "part": self._part(text),
        }

    def _content(self, text: str) -> list[Json]:
        return [self._part(text)] if text else []

    def _part(self, text: str) -> Json:
        raise NotImplementedError


class MessageItem(_ContentPartItem):
    """Text that the assistant says to the user."""

    id_prefix = "msg"
    event_prefix = "response.output_text"

    def __init__(self, id_suffix: str, output_index: int) -> None:
        super().__init__(id_suffix, output_index)
        self._event_fields["logprobs"] = ()

    def _item_fields(self, text: str) -> Json:
        return {"type": "message", "role": "assistant", "content": self._content(text)}

    def _part(self, text: str) -> Json:
        return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


class ReasoningItem(_ContentPartItem):
    """The model's reasoning, in full and with no summary."""

    id_prefix = "rs"
    event_prefix = "response.reasoning_text"

    def _item_fields(self, text: str) -> Json:
        return {"type": "reasoning", "summary": [], "content": self._content(text)}

    def _part(self, text: str) -> Json:
        return {"type": "reasoning_text", "text": text}


class CallItem(OutputItem):
    """The base class of the calls. What is appended to a call is its arguments, as JSON text."""

    item_type: ClassVar[str]

    def __init__(
        self, *, id_suffix: str, output_index: int, call_id: str, tool: ClientTool
    ) -> None:
        super().__init__(id_suffix, output_index)
        self._call_id = call_id
        self._tool = tool

    @property
    def looks_complete(self) -> bool:
        """Whether the arguments are a JSON object, so that a client would take them as valid."""
        return is_json_object("".join(self._pieces))

    def _text_done_events(self, text: str) -> Iterator[Json]:
        for event in super()._text_done_events(text):
            yield event | {"name": self._tool.name}

    def _item_fields(self, text: str) -> Json:
        fields = {"type": self.item_type, "call_id": self._call_id, "name": self._tool.name}
        if self._tool.namespace:
            fields["namespace"] = self._tool.namespace
        return fields | {self.text_field: text}


class FunctionCallItem(CallItem):
    """A call of a function, whose arguments the client gets as the model wrote them."""

    item_type = "function_call"
    id_prefix = "fc"
    event_prefix = "response.function_call_arguments"
    text_field = "arguments"


class CustomCallItem(CallItem):
    """A call of a custom tool. The client gets the raw input that the arguments hold."""

    item_type = "custom_tool_call"
    id_prefix = "ctc"
    event_prefix = "response.custom_tool_call_input"
    text_field = "input"

    def __init__(
        self, *, id_suffix: str, output_index: int, call_id: str, tool: ClientTool
    ) -> None:
        super().__init__(id_suffix=id_suffix, output_index=output_index, call_id=call_id, tool=tool)
        self._decoder = CustomInputDecoder()
        self._argument_pieces: list[str] = []  # `_pieces` has the decoded input.

    @property
    def looks_complete(self) -> bool:
        return is_json_object("".join(self._argument_pieces))

    def append(self, text: str) -> Json | None:
        self._argument_pieces.append(text)
        raw_input = self._decoder.feed(text)
        return super().append(raw_input) if raw_input else None

    def close(self, status: str) -> Iterator[Json]:
        if status == "incomplete":
            # A client might run the first part of an input. It cannot run the broken JSON that the
            # model wrote, so it gets that instead.
            self._pieces = self._argument_pieces
        elif unstreamed_input := self._decoder.finish():
            delta = super().append(unstreamed_input)
            assert delta
            yield delta
        yield from super().close(status)


class ToolSearchCallItem(CallItem):
    """A search for more tools, which the client runs. The API has no events for its arguments."""

    item_type = "tool_search_call"
    id_prefix = "tsc"

    def append(self, text: str) -> None:
        self._pieces.append(text)

    def _text_done_events(self, text: str) -> Iterator[Json]:
        return iter(())

    def _item_fields(self, text: str) -> Json:
        return {
            "type": self.item_type,
            "call_id": self._call_id,
            "execution": "client",
            "arguments": Raw(text.encode()) if is_json_object(text) else {},
        }


# The class of a call, by the type of the tool that is called.
CALL_ITEM_CLASSES: dict[str, type[CallItem]] = {
    "function": FunctionCallItem,
    "custom": CustomCallItem,
    TOOL_SEARCH: ToolSearchCallItem,
}
