"""Tool parsers written for vLLM, as formats. Only a plugin that has imported vLLM itself leads here."""

import json
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.tokenizers import get_tokenizer
from vllm.tool_parsers import ToolParserManager

from callgate_parsers.events import CallArguments, CallEnd, CallStart, Event, Text
from callgate_parsers.format import Format, Tools
from callgate_parsers.registry import CodedFormat, register_format
from callgate_router.checkpoint import Checkpoint
from callgate_router.errors import ConfigError


def register_parsers_of(module: ModuleType, checkpoint: Checkpoint | None) -> None:
    """vLLM's own names are left out. Callgate has descriptions for those."""
    lazy = {name: path for name, (path, _) in ToolParserManager.lazy_parsers.items() if not path.startswith("vllm.")}
    for name in lazy:
        ToolParserManager.tool_parsers.pop(name, None)  # vLLM would prefer a class that it has loaded before.
    names = [*lazy, *(name for name, kind in ToolParserManager.tool_parsers.items() if _is_of(module, kind))]
    if not names:
        return
    if not checkpoint:
        raise ConfigError("a plugin for vLLM needs a tokenizer: give a model, and the template with --chat-template")
    tokenizer = get_tokenizer(
        str(checkpoint.tokenizer_folder),
        tokenizer_mode="mistral" if checkpoint.mistral_file else "hf",
        trust_remote_code=checkpoint.config.trust_remote_code,
    )
    special = tuple(checkpoint.tokenizer.special.values())
    for name in names:
        plugin = _Plugin(ToolParserManager.get_tool_parser(name), tokenizer, special)
        ToolParserManager.lazy_parsers.pop(name, None)
        register_format(name, _VllmFormat(parser_class=partial(_Streamed, plugin), plugin=plugin))


def _is_of(module: ModuleType, kind: type) -> bool:
    return kind.__module__ == module.__name__ or any(kind is value for value in vars(module).values())


@dataclass(frozen=True)
class _Plugin:
    kind: Any
    tokenizer: Any
    special: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class _VllmFormat(CodedFormat):
    plugin: _Plugin

    def unstreamed(self) -> Format:
        return replace(self, parser_class=partial(_Whole, self.plugin))


class _Adapter:
    """vLLM's parsers never say whether a call is whole, so it counts as whole if its arguments are a JSON object."""

    def __init__(self, plugin: _Plugin, tools: Tools, prompt: str) -> None:
        request = ChatCompletionRequest(messages=[], tools=list(tools), tool_choice="auto")
        self._parser = plugin.kind(plugin.tokenizer, request.tools)
        self._request = self._parser.adjust_request(request)
        self._plugin = plugin
        self._text = ""
        self._count = 0
        self._arguments: list[str] | None = None  # Of the open call.

    def _visible(self, text: str) -> str:
        """A parser gets special tokens only if it asks for them."""
        for token in self._plugin.special if self._request.skip_special_tokens else ():
            text = text.replace(token, "")
        return text

    def _open(self, name: str) -> list[Event]:
        events = [*self._close(), CallStart(self._count, name)]
        self._arguments = []
        return events

    def _write(self, text: str | None) -> list[Event]:
        if not text or self._arguments is None:
            return []
        self._arguments.append(text)
        return [CallArguments(self._count, text)]

    def _close(self) -> list[Event]:
        if self._arguments is None:
            return []
        events = [] if self._arguments else self._write("{}")
        try:
            complete = isinstance(json.loads("".join(self._arguments)), dict)
        except ValueError:
            complete = False
        events.append(CallEnd(self._count, complete))
        self._count, self._arguments = self._count + 1, None
        return events


class _Whole(_Adapter):
    def feed(self, text: str) -> list[Event]:
        self._text += self._visible(text)
        return []

    def finish(self, cut: bool = False) -> list[Event]:
        found = self._parser.extract_tool_calls(self._text, self._request)
        events: list[Event] = [Text(found.content)] if found.content else []
        for call in found.tool_calls if found.tools_called else ():
            events += self._open(call.function.name) + self._write(call.function.arguments)
        return events + self._close()


class _Streamed(_Adapter):
    def __init__(self, plugin: _Plugin, tools: Tools, prompt: str) -> None:
        super().__init__(plugin, tools, prompt)
        self._ids: list[int] = []
        self._index: int | None = None

    def feed(self, text: str) -> list[Event]:
        return self._step(self._visible(text), self._plugin.tokenizer.encode(text, add_special_tokens=False))

    def finish(self, cut: bool = False) -> list[Event]:
        """vLLM calls a parser once more with the end token, and then sends what it parsed but did not stream."""
        events = self._step("", [self._plugin.tokenizer.eos_token_id])
        if self._parser.streamed_args_for_tool:
            events += self._write(self._parser.get_remaining_unstreamed_args())
        return events + self._close()

    def _step(self, text: str, ids: list[int]) -> list[Event]:
        before, ids_before = self._text, self._ids
        self._text, self._ids = before + text, ids_before + ids
        delta = self._parser.extract_tool_calls_streaming(
            before, self._text, text, ids_before, self._ids, ids, self._request
        )
        if not delta:
            return []
        events: list[Event] = [Text(delta.content)] if delta.content else []
        for call in delta.tool_calls or ():
            function = dict(call.function or {})
            if function.get("name") and call.index != self._index:
                self._index = call.index
                events += self._open(function["name"])
            events += self._write(function.get("arguments"))
        return events
