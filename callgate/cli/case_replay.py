"""Parsing the output of a saved case again, for `callgate check --case`."""

from pathlib import Path

import msgspec

from callgate.cli.marked_output import marked_output
from callgate.cli.terminal import harmless
from callgate_parsers.core.events import collect
from callgate_parsers.formats.format import Format
from callgate_parsers.streaming.parser import StreamParser
from callgate_router.accounting.capture import Case, CaseOutput
from callgate_router.apis.body import convert
from callgate_router.apis.openai.chat_request import Tool
from callgate_router.core.errors import ConfigError, RequestError
from callgate_router.core.request import Conversation
from callgate_router.models.constraints.demands import tool_schemas
from callgate_router.models.constraints.validation import which_fit
from callgate_router.replies.calls import CallTracker

_GOOD_OUTCOMES = {"valid", "repaired"}


def read_case(path: Path) -> Case:
    try:
        case = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Case)
        convert(case.tools, list[Tool], "tools")
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError, RequestError) as error:
        raise ConfigError(f"{path} is not a case from `callgate inspect --case`: {error}") from None
    return case


def replay(case: Case, format: Format) -> bool:
    """Print how each output is read now. Return whether all calls are good."""
    format = format if case.streaming else format.unstreamed()
    verdicts = [_replay_output(case, output, format) for output in case.outputs]
    return all(verdicts)


def _replay_output(case: Case, output: CaseOutput, format: Format) -> bool:
    parser = format.parser(case.tools, case.prompt_tail)
    tracker = CallTracker(tool_schemas(Conversation([], case.tools)), single_call=case.single_call)
    events = []
    for event in parser.feed(output.text) + parser.finish(cut=output.was_cut):
        if not tracker.limit_is_reached:
            events.append(tracker.track(event))
    for call in tracker.calls:
        if call.schema and call.is_well_formed:
            [call.fits_schema] = which_fit(call.schema.value, [call.arguments])
    outcomes = tracker.outcomes(parser, output.was_cut)

    marks = parser.marks if isinstance(parser, StreamParser) else []
    print(f"Output:\n{marked_output(output.text, marks)}\n")
    message = collect(events)
    if message.content:
        print(f"Read as text:\n{marked_output(message.content, [])}")
    for read_call in message.calls:
        print(harmless(f"Read as a call: {read_call.name} {read_call.arguments}"))
    print(f"Calls when it was captured: {', '.join(output.calls) or 'none'}")
    print(f"Calls now: {', '.join(outcomes) or 'none'}")
    return _GOOD_OUTCOMES.issuperset(outcomes)
