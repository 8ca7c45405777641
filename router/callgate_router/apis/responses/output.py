"""The items of a response's output. Each grows piece by piece, and tells of that in events."""

from collections.abc import Iterator

from msgspec import Raw

from callgate_router.apis.responses.custom_input import CustomInput
from callgate_router.apis.responses.toolbox import SEARCH, Address
from callgate_router.apis.wire import Json, is_an_object


class OutputItem:
    stem: str  # Of the names of its `delta` and `done` events.
    field: str  # In which the `done` event has the whole text.

    def __init__(self, id: str, index: int) -> None:
        self.status = "in_progress"
        self._id = id
        self._index = index
        self._place: Json = {"item_id": id, "output_index": index}
        self._pieces: list[str] = []

    @property
    def item(self) -> Json:
        return {"id": self._id, "status": self.status} | self._fields("".join(self._pieces))

    def opened(self) -> Iterator[Json]:
        yield {"type": "response.output_item.added", "output_index": self._index, "item": self.item}

    def add(self, text: str) -> Json | None:
        self._pieces.append(text)
        return {"type": f"{self.stem}.delta", **self._place, "delta": text}

    def closed(self, status: str) -> Iterator[Json]:
        self.status = status
        yield from self._ends("".join(self._pieces))
        yield {"type": "response.output_item.done", "output_index": self._index, "item": self.item}

    def _ends(self, text: str) -> Iterator[Json]:
        yield {"type": f"{self.stem}.done", **self._place, self.field: text}

    def _fields(self, text: str) -> Json:
        raise NotImplementedError


class _OnePart(OutputItem):
    field = "text"

    def opened(self) -> Iterator[Json]:
        yield from super().opened()
        self._place["content_index"] = 0
        yield self._part_event("added", "")

    def _ends(self, text: str) -> Iterator[Json]:
        yield from super()._ends(text)
        yield self._part_event("done", text)

    def _part_event(self, name: str, text: str) -> Json:
        place = {"item_id": self._id, "output_index": self._index, "content_index": 0}
        return {"type": f"response.content_part.{name}", **place, "part": self._part(text)}

    def _part(self, text: str) -> Json:
        raise NotImplementedError


class MessageItem(_OnePart):
    stem = "response.output_text"

    def __init__(self, id: str, index: int) -> None:
        super().__init__(f"msg_{id}", index)
        self._place["logprobs"] = ()

    def _fields(self, text: str) -> Json:
        return {"type": "message", "role": "assistant", "content": [self._part(text)] if text else []}

    def _part(self, text: str) -> Json:
        return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


class ReasoningItem(_OnePart):
    stem = "response.reasoning_text"

    def __init__(self, id: str, index: int) -> None:
        super().__init__(f"rs_{id}", index)

    def _fields(self, text: str) -> Json:
        return {"type": "reasoning", "summary": [], "content": [self._part(text)] if text else []}

    def _part(self, text: str) -> Json:
        return {"type": "reasoning_text", "text": text}


class FunctionCallItem(OutputItem):
    stem, field = "response.function_call_arguments", "arguments"
    kind, prefix = "function_call", "fc"

    def __init__(self, id: str, index: int, call_id: str, address: Address) -> None:
        super().__init__(f"{self.prefix}_{id}", index)
        self._call = {"type": self.kind, "call_id": call_id, "name": address.name}
        if address.namespace:
            self._call["namespace"] = address.namespace

    @property
    def is_readable(self) -> bool:
        """Whether a client could take its arguments for whole."""
        return is_an_object("".join(self._pieces))

    def _ends(self, text: str) -> Iterator[Json]:
        return (event | {"name": self._call["name"]} for event in super()._ends(text))

    def _fields(self, text: str) -> Json:
        return self._call | {self.field: text}


class CustomCallItem(FunctionCallItem):
    stem, field = "response.custom_tool_call_input", "input"
    kind, prefix = "custom_tool_call", "ctc"

    def __init__(self, id: str, index: int, call_id: str, address: Address) -> None:
        super().__init__(id, index, call_id, address)
        self._input = CustomInput()
        self._written: list[str] = []

    @property
    def is_readable(self) -> bool:
        return is_an_object("".join(self._written))

    def add(self, text: str) -> Json | None:
        self._written.append(text)
        return super().add(raw) if (raw := self._input.add(text)) else None

    def closed(self, status: str) -> Iterator[Json]:
        if status == "incomplete":  # The beginning of an input could be run, and what the model wrote cannot.
            self._pieces = self._written
        elif (rest := self._input.rest()) and (event := super().add(rest)):
            yield event
        yield from super().closed(status)


class SearchCallItem(FunctionCallItem):
    """The API has no events for its pieces."""

    kind, prefix = "tool_search_call", "tsc"

    def add(self, text: str) -> None:
        super().add(text)

    def _ends(self, text: str) -> Iterator[Json]:
        return iter(())

    def _fields(self, text: str) -> Json:
        arguments = Raw(text.encode()) if is_an_object(text) else {}
        return {"type": self.kind, "call_id": self._call["call_id"], "execution": "client", "arguments": arguments}


CALL_ITEMS = {"function": FunctionCallItem, "custom": CustomCallItem, SEARCH: SearchCallItem}
