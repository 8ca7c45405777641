"""The grammar of a whole reply: free reasoning, and then either calls or an answer.

What follows the reasoning depends on what the request demands:

    calls       With no `answer` grammar         With one
    "none"      Text in which no call begins     The answer
    "auto"      Text with valid calls in it      The answer, or a run of calls
    "required"  A run of calls                   A run of calls

Text with calls in it is built from *triggers*. A trigger is the beginning of a call, such as
`<tool_call>`. The model writes freely until it writes one, and must then finish a valid run.

In a format with channels, every part of a reply begins with the same lead (see `Envelope`). The
prompt ends with it, and so does the grammar of the reasoning. So the grammar of the part that comes
next leaves the lead out.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from callgate_parsers.core.markers import TAG, trailing_space
from callgate_parsers.formats.format import Format
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.elements import SPACE, Element, either, free_text, optional, sequence
from callgate_parsers.grammar.rules import Rules
from callgate_parsers.streaming.syntax import CallSyntax, Envelope


@dataclass(frozen=True)
class Demand:
    """What a request requires of the reply."""

    tools: Mapping[str, Rules]  # The tools that may be called, each with its arguments' rules.
    calls: Literal["none", "auto", "required"] = "auto"
    parallel: bool = True  # Whether a run may have several calls.
    answer: Element | None = None  # The grammar of the answer, or None for any text.

    @property
    def allows_calls(self) -> bool:
        return self.calls != "none" and bool(self.tools)


def reply_grammar(format: Format, demand: Demand, prompt: str = "") -> Element:
    """Return the grammar of the replies to this prompt that meet the demand."""
    envelope = format.envelope
    written = envelope.opened_by(prompt)
    options = []
    # Free text has calls in it already. With channels, though, a call at the very start comes
    # without its lead, so no trigger would match it.
    needs_runs = demand.calls == "required" or demand.answer or envelope.lead
    if demand.allows_calls and needs_runs:
        # A model with channels has several ways to address a tool, and its template shows only one.
        syntaxes = format.calls if envelope.lead else format.calls[:1]
        for syntax in syntaxes:
            run = _RunGrammar(format, syntax, demand).after(written)
            options.append(sequence(SPACE, run))
    if demand.calls != "required":
        if demand.answer:
            options.append(_constrained_answer(envelope, demand.answer, written))
        else:
            options.append(_free_answer(format, demand))
    return sequence(_reasoning(format, prompt), either(*options))


def _reasoning(format: Format, prompt: str) -> Element:
    """Return the grammar of whatever reasoning the prompt leaves to the model."""
    reasoning = format.reasoning
    lead = format.envelope.lead
    if not reasoning:
        return sequence()
    end = reasoning.end.strip()
    text_and_end = sequence(free_text(end), end, lead or SPACE)
    if reasoning.is_open_after(prompt):
        return text_and_end
    is_turned_off = reasoning.is_closed_after(prompt) or format.envelope.opened_by(prompt)
    if reasoning.assumed or (is_turned_off and not lead):
        return sequence()
    block = sequence(SPACE, reasoning.start.removeprefix(lead).strip(), text_and_end)
    if lead:
        return optional(block)
    # Some models write only the end marker, to say that there is no reasoning.
    return optional(either(block, sequence(end, SPACE)))


def _constrained_answer(envelope: Envelope, answer: Element, written: str) -> Element:
    start = envelope.answer_start.lstrip().removeprefix(written).lstrip()
    # Some models begin with whitespace. JSON allows that, but it would be part of any other answer.
    space = SPACE if answer["type"] == "json_schema" else ""
    return sequence(space, start, answer, optional(envelope.answer_end))


def _free_answer(format: Format, demand: Demand) -> Element:
    """Return the grammar of free text, in which any call that begins must be allowed and valid."""
    envelope = format.envelope
    start = envelope.answer_start.removeprefix(envelope.lead) if envelope.lead else ""
    if not demand.allows_calls:
        triggers = [_marker_trigger(format, syntax) for syntax in format.calls if syntax.is_marked]
        return sequence(start, free_text(*dict.fromkeys(triggers)))
    runs: dict[str, Element] = {}
    for syntax in format.calls:
        for trigger, rest_of_run in _RunGrammar(format, syntax, demand).by_trigger():
            # No trigger may be the beginning of another, so the earlier syntax keeps its own.
            if not any(trigger.startswith(other) or other.startswith(trigger) for other in runs):
                runs[trigger] = rest_of_run
    return sequence(start, elements.dispatch(runs.items()))


def _marker_trigger(format: Format, syntax: CallSyntax) -> str:
    """Return the beginning of a start marker that commits the model to a call.

    That is its first tag. If there is none, or other parts of a reply use it too, it is all the
    text before the first placeholder.
    """
    fixed_start = elements.fixed_prefix(elements.marker(syntax.start.strip()))
    other_markers = repr((format.reasoning, format.envelope))
    first_tag = TAG.match(fixed_start)
    if first_tag and first_tag[0] not in other_markers:
        return first_tag[0]
    return fixed_start


class _RunGrammar:
    """Builds the grammar of a run of calls in one syntax."""

    def __init__(self, format: Format, syntax: CallSyntax, demand: Demand) -> None:
        self._format = format
        self._syntax = syntax
        parts = syntax.parts
        calls = {name: _call(syntax, name, rules) for name, rules in demand.tools.items()}
        # For each tool, the run up to the end of a first call to it.
        self._first_calls = {
            name: sequence(elements.marker(parts.prefix, name=name), call)
            for name, call in calls.items()
        }
        further_calls = sequence()
        if demand.parallel and syntax.parallel:
            separator = elements.marker(parts.separator) if parts.separator.strip() else SPACE
            further_calls = elements.repeat(sequence(separator, either(*calls.values())))
        self._after_first_call = sequence(further_calls, _run_suffix(format, syntax))

    def after(self, written: str) -> Element:
        """Return the grammar of the rest of a run, once its beginning `written` is there."""
        first_calls = [_without_prefix(call, written) for call in self._first_calls.values()]
        return sequence(either(*first_calls), self._after_first_call)

    def by_trigger(self) -> Iterator[tuple[str, Element]]:
        """Yield each trigger of a run, with the grammar of what must follow it."""
        if self._syntax.is_marked:
            trigger = _marker_trigger(self._format, self._syntax)
            yield trigger, self.after(trigger)
            return
        # Without a marker, prose can begin as a call does. So each tool has its own trigger, which
        # runs one character past its name, as `[get_weather(` does.
        for name, first_call in self._first_calls.items():
            fixed_start = elements.fixed_prefix(first_call).lstrip()
            if fixed_start and name in fixed_start:
                name_end = fixed_start.rfind(name) + len(name)
                trigger = fixed_start[: name_end + 1]
                rest_of_call = _without_prefix(first_call, trigger)
                yield trigger, sequence(rest_of_call, self._after_first_call)


def _call(syntax: CallSyntax, name: str, rules: Rules) -> Element:
    """Return the grammar of one call to this tool, with the markers that each call has."""
    return sequence(
        elements.marker(syntax.parts.opener, name=name),
        syntax.body.grammar(name, rules),
        elements.marker(syntax.parts.closer, name=name),
    )


def _run_suffix(format: Format, syntax: CallSyntax) -> Element:
    """Return the grammar of what ends a run, after its last call's own closer."""
    parts = syntax.parts
    # A template often ends a turn with whitespace that the model leaves out.
    space = optional(trailing_space(parts.suffix))
    suffix = sequence(elements.marker(parts.suffix.rstrip()), space)
    # Some templates write the suffix only after several calls. The format then has a second
    # syntax, for one call, which ends with the closer.
    may_be_left_out = any(
        other.start == syntax.start and other.end == parts.closer for other in format.calls
    )
    return optional(suffix) if may_be_left_out else suffix


def _without_prefix(element: Element, prefix: str) -> Element:
    """Take leading whitespace and `prefix` off the fixed text with which the element begins."""
    fixed_start = elements.fixed_prefix(element)
    if not fixed_start:
        return element
    later_steps = elements.steps(element)[1:]
    return sequence(fixed_start.lstrip().removeprefix(prefix), *later_steps)
