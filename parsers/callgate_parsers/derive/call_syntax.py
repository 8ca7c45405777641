"""Making candidate formats: a recognised body, and the text before, between and after bodies."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from callgate_parsers.core.markers import TAG, atoms
from callgate_parsers.derive.alignment import remove_marker
from callgate_parsers.derive.literal_bodies import (
    recognise_gemma_call,
    recognise_json_call,
    recognise_named_json,
    recognise_python_call,
)
from callgate_parsers.derive.probes import ANSWER, FIRST, SECOND, Reply
from callgate_parsers.derive.samples import CallSamples, RecognisedBody
from callgate_parsers.derive.tagged_body import recognise_tagged
from callgate_parsers.derive.turns import Turns
from callgate_parsers.formats.format import Format
from callgate_parsers.streaming.syntax import CallSyntax

# The most specific comes first. The last fits almost anything.
_RECOGNISERS = (
    recognise_json_call,
    recognise_named_json,
    recognise_python_call,
    recognise_gemma_call,
    recognise_tagged,
)


def candidate_formats(turns: Turns) -> Iterator[Format]:
    """Yield a format for each kind of body that the probes resemble, the likeliest first."""
    samples = CallSamples(turns)
    for recognise in _RECOGNISERS:
        with suppress(ValueError):
            yield _format_around(recognise(samples), samples)


def _format_around(recognised: RecognisedBody, samples: CallSamples) -> Format:
    """Return the format with this body.

    A template may write one call, several calls and calls after text each with other markers. So
    each gives a syntax, and those that turn out alike are dropped.
    """
    turns = samples.turns
    envelope = turns.envelope
    syntaxes = [_syntax_of_one_call(recognised, samples)]
    with suppress(ValueError):  # The template may not render two calls.
        syntaxes.insert(0, _syntax_of_two_calls(recognised, samples))

    text_and_call = turns.bare_text(Reply(ANSWER, calls=(FIRST,)))
    before_text, found, after_text = text_and_call.partition(ANSWER)
    if found and FIRST.name in after_text and not turns.reasoning.is_open_after(before_text):
        call_text = remove_marker(after_text, envelope.answer_end)
        body_start, _ = recognised.find_span(call_text, FIRST)
        syntaxes.append(replace(syntaxes[0], start=samples.to_marker(call_text[:body_start])))
        # The text may have a marker of its own here, which the client must not see.
        if TAG.search(before_text) and atoms(before_text) != atoms(envelope.answer_start):
            envelope = replace(envelope, hidden=(before_text.strip(),))

    return Format(distinct_syntaxes(syntaxes), turns.reasoning, envelope)


def _syntax_of_one_call(recognised: RecognisedBody, samples: CallSamples) -> CallSyntax:
    text = samples.one_call
    start, end = recognised.find_span(text, FIRST)
    return CallSyntax(
        start=samples.to_marker(text[:start]),
        body=recognised.body,
        end=samples.to_marker(text[end:]),
        parallel=False,
    )


def _syntax_of_two_calls(recognised: RecognisedBody, samples: CallSamples) -> CallSyntax:
    text = samples.two_calls
    first_start, first_end = recognised.find_span(text, FIRST)
    second_start, second_end = recognised.find_span(text, SECOND)
    between = text[first_end:second_start]
    return CallSyntax(
        start=samples.to_marker(text[:first_start]),
        body=recognised.body,
        end=samples.to_marker(text[second_end:]),
        between=samples.to_marker(between),
        # If a stop stands between the calls, the model's turn ends after the first.
        parallel=not samples.turns.has_stop(between),
    )


def distinct_syntaxes(syntaxes: Iterable[CallSyntax]) -> list[CallSyntax]:
    """Drop each syntax that has the kind of body and the start, infix and end of an earlier one."""
    distinct: dict[object, CallSyntax] = {}
    for syntax in syntaxes:
        infix = getattr(syntax.body, "infix", "")
        key = (type(syntax.body), atoms(syntax.start), atoms(infix), atoms(syntax.end))
        distinct.setdefault(key, syntax)
    return list(distinct.values())
