"""What is captured of a request, for `callgate inspect` to show and `callgate check` to replay."""

from typing import Any, Literal

from msgspec import Struct

from callgate_parsers.streaming.marks import Mark
from callgate_router.core.events import CallOutcome


class CaseOutput(Struct, frozen=True):
    """The text that a parser was given, and how its calls went."""

    text: str
    was_cut: bool
    calls: list[CallOutcome]


class CaseTemplate(Struct, frozen=True):
    """A Jinja chat template, with all else that a model's format is read from."""

    source: str
    variables: dict[str, Any]
    end_tokens: list[str]
    control_tokens: list[str]


class Case(Struct, frozen=True, kw_only=True, tag_field="type", tag="callgate_case"):
    """All that is needed to parse a reply again. People keep these in files, as bug reports."""

    version: Literal[1] = 1
    model: str
    revision: str | None
    tokenizer: str | None
    tokenizer_mode: str
    tool_call_parser: str | None
    template: CaseTemplate | None  # None if the model's prompts are written by code.
    tools: list[dict[str, Any]]
    single_call: bool
    streaming: bool
    prompt_tail: str
    outputs: list[CaseOutput]


class CapturedChoice(Struct, frozen=True):
    """A choice's raw output, with special tokens. The marks' offsets count its characters."""

    output: str
    marks: list[Mark]
    calls: list[CallOutcome]


class Capture(Struct, frozen=True):
    """The text of one request. Only a conversation has a `case`."""

    prompt: str
    choices: list[CapturedChoice]
    case: Case | None
