"""Capturing a reply: keeping enough of it, as it ends, to write down its text later."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import msgspec
from msgspec.structs import replace

from callgate_parsers.streaming.marks import Mark
from callgate_parsers.streaming.parser import StreamParser
from callgate_parsers.templates.template import Template
from callgate_router.accounting.capture import (
    Capture,
    CapturedChoice,
    Case,
    CaseOutput,
    CaseTemplate,
)
from callgate_router.accounting.capture_store import PendingCapture
from callgate_router.core.events import CallOutcome
from callgate_router.core.ids import Ids
from callgate_router.core.request import Conversation, Request
from callgate_router.models.model import Model
from callgate_router.models.tokenizers.windows import decode_in_windows
from callgate_router.replies.attempt import Attempt
from callgate_router.replies.choice import Choice
from callgate_router.replies.choice_builder import prompt_tail
from callgate_router.replies.detokenizer import Detokenizer

MAX_PROMPT_TOKENS = 131_072  # Of a longer prompt, the middle is left out.
MAX_OUTPUT_TOKENS = 65_536  # For all the choices together.
MAX_CHOICES = 8
MAX_TOOLS_BYTES = 2**20  # With more, there is no case.
_BYTES_PER_TOKEN = 4
_BYTES_PER_CAPTURE = 4096


@dataclass(frozen=True)
class _Output:
    """What is kept of a choice."""

    tokens: Ids
    detokenizer: Detokenizer
    stop_string: str | None
    was_cut: bool
    marks: list[Mark]
    calls: list[CallOutcome]


def capture_of(request: Request, attempt: Attempt) -> PendingCapture:
    """Of a request with several prompts, only the first is captured."""
    count = 0 if request.pooling else min(request.n, MAX_CHOICES)
    outputs = [
        _output_of(choice, generation.tokens[: MAX_OUTPUT_TOKENS // count])
        for choice, generation in zip(attempt.choices[:count], attempt.generations, strict=False)
    ]
    ids = attempt.choices[0].generation.prompt
    half = MAX_PROMPT_TOKENS // 2
    pieces = [ids] if len(ids) <= MAX_PROMPT_TOKENS else [ids[:half], ids[-half:]]
    case, tools = None, b""
    if isinstance(conversation := request.prompts[0], Conversation):
        # As bytes, their size is known, and they keep no other part of the request in memory.
        tools = msgspec.json.encode(
            [] if conversation.tool_choice == "none" else conversation.tools
        )
        if len(tools) <= MAX_TOOLS_BYTES:
            case = _empty_case(attempt.model, conversation, ids, request.streaming)
    tools = tools if case else b""
    tokens = sum(map(len, pieces)) + sum(len(output.tokens) for output in outputs)
    return PendingCapture(
        make=partial(_make_capture, attempt.model, pieces, outputs, case, tools),
        size=_BYTES_PER_CAPTURE + _BYTES_PER_TOKEN * tokens + len(tools),
    )


def _output_of(choice: Choice, tokens: Ids) -> _Output:
    if tokens and tokens[-1] in choice.generation.sampling.stop_token_ids:
        tokens = tokens[:-1]
    return _Output(
        tokens=tokens,
        detokenizer=choice.detokenizer,
        stop_string=choice.finish.stop_string if choice.finish else None,
        was_cut=choice.was_cut,
        marks=choice.parser.marks if isinstance(choice.parser, StreamParser) else [],
        calls=choice.call_outcomes,
    )


def _empty_case(model: Model, conversation: Conversation, ids: Ids, streaming: bool) -> Case:
    config = model.config
    return Case(
        model=config.model,
        revision=config.revision,
        tokenizer=config.tokenizer,
        tokenizer_mode=config.tokenizer_mode,
        tool_call_parser=config.tool_call_parser,
        template=None,
        tools=[],
        single_call=not conversation.parallel_calls,
        streaming=streaming,
        prompt_tail=prompt_tail(model, conversation, ids),
        outputs=[],
    )


def _make_capture(
    model: Model, pieces: list[Ids], outputs: list[_Output], case: Case | None, tools: bytes
) -> Capture:
    texts = ["".join(decode_in_windows(piece, model.tokenizer.decode)) for piece in pieces]
    readings = [_read_output(output) for output in outputs]
    if case:
        case = replace(
            case,
            template=_template_of(model),
            tools=msgspec.json.decode(tools),
            outputs=[parsed for _, parsed in readings],
        )
    prompt = "\n[The middle of the prompt is left out.]\n".join(texts)
    return Capture(prompt, [raw for raw, _ in readings], case)


def _read_output(output: _Output) -> tuple[CapturedChoice, CaseOutput]:
    """Return the output as it was generated, and as the parser got it, less some special tokens."""
    raw = list(map(output.detokenizer.restarted(hides_tokens=False).add, output.tokens))
    parsed = list(map(output.detokenizer.restarted().add, output.tokens))
    raw_starts = [0, *accumulate(map(len, raw))]
    parsed_starts = [0, *accumulate(map(len, parsed))]
    marks = []
    for mark in output.marks:
        if mark.offset <= parsed_starts[-1]:
            token = bisect_right(parsed_starts, mark.offset) - 1
            marks.append(Mark(raw_starts[token] + mark.offset - parsed_starts[token], mark.kind))
    text = "".join(parsed)
    if output.stop_string:
        text = text.partition(output.stop_string)[0]
    return (
        CapturedChoice("".join(raw), marks, output.calls),
        CaseOutput(text, output.was_cut, output.calls),
    )


def _template_of(model: Model) -> CaseTemplate | None:
    analysis = model.require_chat().resolved_format.analysis
    template = analysis.template
    if type(template) is not Template:
        return None
    return CaseTemplate(
        source=template.source,
        variables=dict(template.defaults),
        end_tokens=list(analysis.end_tokens),
        # They matter only for guessing the format of a template that shows none.
        control_tokens=[] if analysis.shows_calls else list(model.tokenizer.control_tokens),
    )
