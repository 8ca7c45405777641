"""`TemplateAnalysis`, which runs all the probes on one template and holds what they found."""

from collections.abc import Collection
from dataclasses import replace

from callgate_parsers.bodies.python_call import PythonCall
from callgate_parsers.core.markers import atoms
from callgate_parsers.derive.call_syntax import candidate_formats, distinct_syntaxes
from callgate_parsers.derive.crashes import find_crash
from callgate_parsers.derive.input_conventions import find_conventions
from callgate_parsers.derive.probes import (
    ANSWER_REPLY,
    FIRST,
    ONE_CALL_REPLY,
    QUESTION,
    RESULT,
    SECOND,
    TWO_CALL_REPLY,
    Prober,
    Reply,
)
from callgate_parsers.derive.proof import ONE_CALL, Trial, make_trials
from callgate_parsers.derive.turns import Turns
from callgate_parsers.formats.format import Format, FormatError
from callgate_parsers.formats.presets import PRESETS
from callgate_parsers.streaming.syntax import CallSyntax, Envelope
from callgate_parsers.templates.template import Template, TemplateError


class TemplateAnalysis:
    """All that probing finds out about one template.

    Attributes:
        format: The derived format. It has no calls if the template writes none, or none that can
            be read back.
        conventions: The shape of message that the template expects.
        stops: The texts with which the template ends a reply's turn, and the `end_tokens`.
        trials: Replies as the template writes them, with which any format can be tested.
        crash: The template's own error on an ordinary conversation, if it has one.
        renders: Whether the template shows a user's question at all.
        shows_tools: Whether it shows the declared tools.
        shows_calls: Whether it shows past calls.
        shows_results: Whether it shows the results of calls.
        shows_one_call_only: Whether it shows only the first of a message's calls.
        tool_prompt: A prompt with one tool, which may tell the model how to write a call.
        plain_chat: A conversation without tools, by which two templates can be compared.
        sample: A text that has the markers of every kind of turn.
    """

    def __init__(self, template: Template, end_tokens: Collection[str] = ()) -> None:
        """`end_tokens` are the tokens at which the model is known to stop."""
        self.template = template
        self.end_tokens = end_tokens
        self.conventions = find_conventions(template)
        prober = Prober(template, self.conventions)
        turns = Turns(prober, end_tokens)
        self.stops = turns.stops
        self.trials = make_trials(turns)

        self.tool_prompt = prober.render([], ANSWER_REPLY.tools, generation_prompt=True)
        plain_prompt = prober.render([], tools=None, generation_prompt=True)
        self.renders = QUESTION in self.tool_prompt + plain_prompt
        self.shows_tools = FIRST.name in self.tool_prompt
        self.crash = find_crash(prober, self.shows_tools)
        self.shows_calls = any(trial.reply.calls for trial in self.trials)
        self.shows_one_call_only = self.shows_calls and not _shows_second_call(prober)
        with_result = _render_with_result(prober, self.shows_calls)
        self.shows_results = RESULT in with_result
        later_messages = [prober.message(ANSWER_REPLY), self.conventions.message("user", RESULT)]
        self.plain_chat = prober.render(later_messages, tools=None)
        self.sample = self.plain_chat + with_result

        self.format = self._best_format(turns)
        # Models write more spellings than their templates show, and the presets know those.
        for preset in dict.fromkeys(PRESETS.values()):
            if self._is_same_family(preset):
                self.format = self.joined(preset)

    def failures(self, format: Format) -> list[Trial]:
        """Return the trials that the format misreads."""
        return [trial for trial in self.trials if not trial.passes(format)]

    def disagreements(self, format: Format) -> list[Trial]:
        """Return the trials with calls that the format misreads, but the derived one does not.

        What even the derived format misreads is ambiguous in the template, and is no fault of a
        parser. If no format was derived, every misread call counts. A format with another kind of
        body disagrees even if its repairs get it through.
        """
        ambiguous = self.failures(self.format) if self.format.calls else []
        is_foreign = not _kinds_of_body(format) & _kinds_of_body(self.format)
        return [
            trial
            for trial in self.trials
            if trial.reply.calls
            and trial not in ambiguous
            and (not trial.passes(format) or (is_foreign and trial.needs_repair(format)))
        ]

    def adopt(self, format: Format) -> Format:
        """Return a named format, with the reasoning and the envelope that this template shows.

        Models that write calls alike often differ in those. A format with channels keeps its own,
        since its markers all depend on its lead.
        """
        derived = self.format
        has_channels = bool(format.envelope.lead)

        reasoning = format.reasoning
        if derived.reasoning and not derived.reasoning.assumed and not has_channels:
            reasoning = derived.reasoning

        envelope = derived.envelope
        states_envelope = format.envelope != Envelope(hidden=format.envelope.hidden)
        if has_channels or (states_envelope and not derived.envelope.answer_start):
            envelope = format.envelope
        hidden = tuple(dict.fromkeys(derived.envelope.hidden + format.envelope.hidden))

        return replace(format, reasoning=reasoning, envelope=replace(envelope, hidden=hidden))

    def joined(self, format: Format) -> Format:
        """Return a format that reads the derived syntaxes first, and then those of this format."""
        return replace(
            self.adopt(format),
            calls=distinct_syntaxes([*self.format.calls, *format.calls]),
            short_ids=self.format.short_ids or format.short_ids,
        )

    def _best_format(self, turns: Turns) -> Format:
        """Return the earliest candidate with the fewest misread trials, and then repairs."""

        def faults(format: Format) -> tuple[int, int]:
            repairs = sum(trial.needs_repair(format) for trial in self.trials)
            return len(self.failures(format)), repairs

        without_calls = Format(calls=(), reasoning=turns.reasoning, envelope=turns.envelope)
        return min([without_calls, *filter(self._is_usable, candidate_formats(turns))], key=faults)

    def _is_usable(self, format: Format) -> bool:
        """Return whether a candidate reads an ordinary call."""
        if isinstance(format.calls[0].body, PythonCall):
            return True  # Some templates forget the quotes, which their models do write.
        return all(trial.passes(format) for trial in self.trials if trial.name == ONE_CALL)

    def _is_same_family(self, preset: Format) -> bool:
        """Return whether the preset's calls begin as the derived ones do, and it reads them too."""
        if not self.format.calls:
            return False
        preset_starts = (_first_atom(preset.calls[0]), *preset.envelope.hidden)
        if _first_atom(self.format.calls[0]) not in preset_starts:
            return False
        return not self.disagreements(self.adopt(preset))


def detect_format(chat_template: str, bos_token: str = "<s>", eos_token: str = "</s>") -> Format:
    """Return the format in which a chat template writes calls and reasoning.

    Raise `FormatError` if the template is invalid, or writes no calls that can be read back.
    """
    try:
        template = Template(chat_template, {"bos_token": bos_token, "eos_token": eos_token})
        analysis = TemplateAnalysis(template, end_tokens=[eos_token])
    except TemplateError as error:
        raise FormatError(str(error)) from None
    if analysis.format.calls:
        return analysis.format
    if crash := analysis.crash:
        raise FormatError(f"the template crashes on {crash.conversation}: {crash.error}")
    if call_texts := [trial.text for trial in analysis.trials if trial.reply.calls]:
        raise FormatError(
            f"the template writes a call in a way that cannot be read back: {call_texts[0]!r}"
        )
    raise FormatError("the template does not render tool calls")


def _kinds_of_body(format: Format) -> set[type]:
    return {type(syntax.body) for syntax in format.calls}


def _shows_second_call(prober: Prober) -> bool:
    """Return whether a second call adds to the text. Its name alone may come from the tools."""

    def mentions_of_second_tool(reply: Reply) -> int:
        text = prober.render([prober.message(reply)], TWO_CALL_REPLY.tools)
        return text.rpartition(QUESTION)[2].count(SECOND.name)

    return mentions_of_second_tool(TWO_CALL_REPLY) > mentions_of_second_tool(ONE_CALL_REPLY)


def _render_with_result(prober: Prober, shows_calls: bool) -> str:
    """Return the prompt after a call and its result. If no calls are shown, the call is text."""
    reply = ONE_CALL_REPLY if shows_calls else Reply("A call.")
    result = prober.result_message(FIRST.id) | {"name": FIRST.name}
    return prober.render([prober.message(reply), result], reply.tools, generation_prompt=True)


def _first_atom(syntax: CallSyntax) -> str:
    """Return the first atom of a run in this syntax, or "" if it begins with a tool's name."""
    start_atoms = atoms(f"{syntax.start} {syntax.body.opening}")
    return start_atoms[0] if start_atoms else ""
