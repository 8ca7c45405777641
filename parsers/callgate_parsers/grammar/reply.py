"""The grammar of a whole reply: free reasoning, then an answer or calls."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from callgate_parsers.format import Format
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.elements import SPACE, Element, either, free_text, optional, sequence
from callgate_parsers.grammar.rules import Rules
from callgate_parsers.markers import TAG
from callgate_parsers.syntax import CallSyntax


@dataclass(frozen=True)
class Demand:
    """What a request asks of the reply."""

    tools: Mapping[str, Rules]
    calls: Literal["none", "auto", "required"] = "auto"
    parallel: bool = True
    answer: Element | None = None  # None: any text.


def reply_grammar(format: Format, demand: Demand, prompt: str = "") -> Element:
    """Every part is built without the format's lead, which the prompt or the reasoning before it supplies."""
    envelope = format.envelope
    options = []
    if demand.calls != "none" and demand.tools and (demand.calls == "required" or demand.answer or envelope.lead):
        # A model with channels has several ways to address a tool, and its template shows only one.
        syntaxes = format.calls if envelope.lead else format.calls[:1]
        runs = [_Runs(format, syntax, demand) for syntax in syntaxes]
        options += [sequence(SPACE, each.whole(envelope.lead)) for each in runs]
    if demand.calls != "required":
        start = envelope.answer_start.removeprefix(envelope.lead)
        if demand.answer:
            # Whitespace before a pattern would be part of the answer. JSON allows it, and some models begin so.
            space = SPACE if demand.answer["type"] == "json_schema" else ""
            options.append(sequence(space, start.lstrip(), demand.answer, optional(envelope.answer_end)))
        else:
            options.append(sequence(start if envelope.lead else "", _text(format, demand)))
    return sequence(_reasoning(format, prompt), either(*options))


def _reasoning(format: Format, prompt: str) -> Element:
    reasoning, lead = format.reasoning, format.envelope.lead
    if not reasoning:
        return sequence()
    end = reasoning.end.strip()
    rest = sequence(free_text(end), end, lead or SPACE)
    if reasoning.is_open_after(prompt):
        return rest
    if reasoning.assumed or (not lead and reasoning.is_closed_after(prompt)):
        return sequence()
    whole = sequence(SPACE, reasoning.start.removeprefix(lead).strip(), rest)
    return optional(whole if lead else either(whole, sequence(end, SPACE)))


def _text(format: Format, demand: Demand) -> Element:
    """Free text, in which whatever begins a call must go on as a valid one."""
    if demand.calls == "none" or not demand.tools:
        return free_text(*dict.fromkeys(_trigger(format, syntax) for syntax in format.calls if syntax.is_marked))
    rules: dict[str, Element] = {}
    for syntax in format.calls:
        for trigger, rest in _Runs(format, syntax, demand).triggered(_trigger(format, syntax)):
            if not any(trigger.startswith(other) or other.startswith(trigger) for other in rules):
                rules[trigger] = rest
    return elements.dispatch(rules.items(), ())


def _trigger(format: Format, syntax: CallSyntax) -> str:
    """The shortest beginning of the start marker that can mean nothing else."""
    start = elements.steps(elements.marker(syntax.start.strip()))[0].get("value", "")
    others = repr((format.reasoning, format.envelope))
    return tag[0] if (tag := TAG.match(start)) and tag[0] not in others else str(start)


class _Runs:
    """The runs of calls in one syntax."""

    def __init__(self, format: Format, syntax: CallSyntax, demand: Demand) -> None:
        prefix, opener, closer, separator, suffix = syntax.parts
        calls = {
            name: sequence(
                elements.marker(opener, name=name), syntax.body.grammar(name, rules), elements.marker(closer, name=name)
            )
            for name, rules in demand.tools.items()
        }
        gap = elements.marker(separator) if separator.strip() else SPACE
        more = elements.repeat(sequence(gap, either(*calls.values())))
        # Some templates close the run only after several calls.
        unclosed = suffix and any(other.start == syntax.start and other.end == closer for other in format.calls)
        ending = optional(_maybe_unspaced(suffix)) if unclosed else _maybe_unspaced(suffix)
        self._marked = syntax.is_marked
        self._firsts = {name: sequence(elements.marker(prefix, name=name), call) for name, call in calls.items()}
        self._rest = sequence(more if demand.parallel and syntax.parallel else "", ending)

    def whole(self, lead: str) -> Element:
        return self._after(lead, list(self._firsts))

    def triggered(self, trigger: str) -> Iterator[tuple[str, Element]]:
        """With no marker, prose can begin as a call does, so each tool has a trigger that runs past its name."""
        if self._marked:
            yield trigger, self._after(trigger, list(self._firsts))
            return
        for name, first in self._firsts.items():
            fixed = elements.steps(first)[0].get("value", "").lstrip()
            if trigger := fixed[: fixed.rfind(name) + len(name) + 1] if name in fixed else "":
                yield trigger, self._after(trigger, [name])

    def _after(self, written: str, names: list[str]) -> Element:
        options = []
        for name in names:
            first, *rest = elements.steps(self._firsts[name])
            options.append(
                sequence(first["value"].lstrip().removeprefix(written) if "value" in first else first, *rest)
            )
        return sequence(either(*options), self._rest)


def _maybe_unspaced(marker: str) -> Element:
    """A template often ends a turn with whitespace that the model leaves out."""
    return sequence(elements.marker(marker.rstrip()), optional(marker[len(marker.rstrip()) :]))
