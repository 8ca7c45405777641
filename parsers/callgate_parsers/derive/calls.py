"""The syntax of calls: a body, and whatever stands before, between and after the bodies of the probes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from callgate_parsers.derive.literal_bodies import gemma_call, json_call, named_json, python_call
from callgate_parsers.derive.probes import ANSWER, FIRST, SECOND, Reply
from callgate_parsers.derive.shape import Samples, Shape
from callgate_parsers.derive.tagged_body import tagged
from callgate_parsers.derive.turns import Turns, without_start
from callgate_parsers.format import Format
from callgate_parsers.markers import TAG, atoms
from callgate_parsers.syntax import CallSyntax

# Each raises ValueError if the body is not of its kind. The last fits almost anything.
_RECOGNISERS = (json_call, named_json, python_call, gemma_call, tagged)


def candidates(turns: Turns) -> Iterator[Format]:
    """A format for each kind of body that the probes resemble, the likeliest first."""
    samples = Samples(turns)
    for recognise in _RECOGNISERS:
        try:
            yield _format(samples, recognise(samples))
        except ValueError:
            continue


def _format(samples: Samples, shape: Shape) -> Format:
    turns, envelope = samples.turns, samples.turns.envelope
    start, end = shape.span(samples.one, FIRST)
    single = CallSyntax(samples.masked(samples.one[:start]), shape.body, samples.masked(samples.one[end:]), None, False)
    syntaxes = [single]
    with suppress(ValueError):
        (start, first_end), (second_start, end) = (shape.span(samples.two, call) for call in (FIRST, SECOND))
        before, between, after = samples.two[:start], samples.two[first_end:second_start], samples.two[end:]
        several = CallSyntax(samples.masked(before), shape.body, samples.masked(after), samples.masked(between))
        syntaxes.insert(0, replace(several, parallel=not turns.is_parted_by_a_stop(between)))

    # Beside text, calls may begin with another marker, and the text may get one too.
    beside = turns.spoken(Reply(ANSWER, calls=(FIRST,)))
    before, found, after = beside.partition(ANSWER)
    if found and FIRST.name in after and not turns.is_reasoning(before):
        after = without_start(after, envelope.answer_end)
        syntaxes.append(replace(syntaxes[0], start=samples.masked(after[: shape.span(after, FIRST)[0]])))
        if TAG.search(before) and atoms(before) != atoms(envelope.answer_start):
            envelope = replace(envelope, hidden=(before.strip(),))

    return Format(distinct(syntaxes), turns.reasoning, envelope)


def distinct(syntaxes: Iterable[CallSyntax]) -> list[CallSyntax]:
    """The first of each group that differs only in ways that the parser ignores."""
    groups: dict[object, CallSyntax] = {}
    for syntax in syntaxes:
        markers = (syntax.start, getattr(syntax.body, "infix", ""), syntax.end)
        groups.setdefault((type(syntax.body), *map(atoms, markers)), syntax)
    return list(groups.values())
