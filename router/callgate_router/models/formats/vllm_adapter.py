"""Running a tool parser that is written for vLLM as one of Callgate's parsers.

Such a parser has one method for a whole reply and another for a stream, so each has an adapter.
"""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from callgate_parsers.core.events import CallArguments, CallEnd, CallStart, Event, Text
from callgate_parsers.formats.format import Format, Tools
from callgate_parsers.formats.registry import CodedFormat


@dataclass(frozen=True)
class VllmParser:
    """A subclass of vLLM's `ToolParser`, and all that is needed to run it for one model."""

    parser_class: Any
    request_class: Any  # vLLM's `ChatCompletionRequest`.
    tokenizer: Any  # As vLLM loads it.
    special_tokens: tuple[str, ...]


def vllm_format(vllm_parser: VllmParser) -> Format:
    """Return a format that reads calls with this parser."""
    adapter = partial(_StreamAdapter, vllm_parser)
    return _VllmFormat(parser_class=adapter, vllm_parser=vllm_parser)


@dataclass(frozen=True, kw_only=True)
class _VllmFormat(CodedFormat):
    vllm_parser: VllmParser

    def unstreamed(self) -> Format:
        return replace(self, parser_class=partial(_WholeReplyAdapter, self.vllm_parser))


class _Adapter:
    """The part that both adapters share: one reply's parser, and the events of its calls."""

    def __init__(self, vllm_parser: VllmParser, tools: Tools, prompt: str) -> None:
        request = vllm_parser.request_class(messages=[], tools=list(tools), tool_choice="auto")
        self._parser = vllm_parser.parser_class(vllm_parser.tokenizer, request.tools)
        self._request = self._parser.adjust_request(request)
        self._tokenizer = vllm_parser.tokenizer
        self._special_tokens = vllm_parser.special_tokens
        self._text = ""
        self._call_index = 0
        self._arguments: list[str] | None = None  # Those of the open call, if one is open.

    def _visible_text(self, text: str) -> str:
        """Remove the special tokens, unless the parser has asked to see them."""
        if self._request.skip_special_tokens:
            for token in self._special_tokens:
                text = text.replace(token, "")
        return text

    def _start_call(self, name: str) -> list[Event]:
        events = self._end_call()
        events.append(CallStart(self._call_index, name))
        self._arguments = []
        return events

    def _add_arguments(self, text: str | None) -> list[Event]:
        if not text or self._arguments is None:
            return []
        self._arguments.append(text)
        return [CallArguments(self._call_index, text)]

    def _end_call(self) -> list[Event]:
        """End the open call, if there is one.

        vLLM's parsers never say whether a call is complete. It counts as complete if its arguments
        are a JSON object.
        """
        if self._arguments is None:
            return []
        events = [] if self._arguments else self._add_arguments("{}")
        try:
            complete = isinstance(json.loads("".join(self._arguments)), dict)
        except ValueError:
            complete = False
        events.append(CallEnd(self._call_index, complete))
        self._call_index += 1
        self._arguments = None
        return events


class _WholeReplyAdapter(_Adapter):
    """Collects the reply, and gives it to `extract_tool_calls` at the end."""

    def feed(self, text: str) -> list[Event]:
        self._text += self._visible_text(text)
        return []

    def finish(self, cut: bool = False) -> list[Event]:
        result = self._parser.extract_tool_calls(self._text, self._request)
        events: list[Event] = [Text(result.content)] if result.content else []
        if result.tools_called:
            for call in result.tool_calls:
                events += self._start_call(call.function.name)
                events += self._add_arguments(call.function.arguments)
        return events + self._end_call()


class _StreamAdapter(_Adapter):
    """Gives each piece of the reply to `extract_tool_calls_streaming`."""

    def __init__(self, vllm_parser: VllmParser, tools: Tools, prompt: str) -> None:
        super().__init__(vllm_parser, tools, prompt)
        self._ids: list[int] = []
        self._vllm_call_index: int | None = None  # The parser's own number for the open call.

    def feed(self, text: str) -> list[Event]:
        ids = self._tokenizer.encode(text, add_special_tokens=False)
        return self._parse_delta(self._visible_text(text), ids)

    def finish(self, cut: bool = False) -> list[Event]:
        """End as vLLM does: pass on the end token, and then send any arguments that were held."""
        events = self._parse_delta("", [self._tokenizer.eos_token_id])
        if self._parser.streamed_args_for_tool:
            events += self._add_arguments(self._parser.get_remaining_unstreamed_args())
        return events + self._end_call()

    def _parse_delta(self, text: str, ids: list[int]) -> list[Event]:
        previous_text = self._text
        previous_ids = self._ids
        self._text = previous_text + text
        self._ids = previous_ids + ids
        # These go by position, since a plugin may have its own names for the parameters.
        delta = self._parser.extract_tool_calls_streaming(
            previous_text, self._text, text, previous_ids, self._ids, ids, self._request
        )
        if not delta:
            return []
        events: list[Event] = [Text(delta.content)] if delta.content else []
        for call in delta.tool_calls or ():
            function = dict(call.function or {})
            if function.get("name") and call.index != self._vllm_call_index:
                self._vllm_call_index = call.index
                events += self._start_call(function["name"])
            events += self._add_arguments(function.get("arguments"))
        return events
