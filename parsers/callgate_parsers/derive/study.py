"""All that probing finds out about one template."""

from collections.abc import Collection
from dataclasses import replace

from callgate_parsers.bodies.python_call import PythonCall
from callgate_parsers.derive.calls import candidates, distinct
from callgate_parsers.derive.needs import find_conventions
from callgate_parsers.derive.probes import ANSWER, FIRST, QUESTION, RESULT, SECOND, Prober, Reply
from callgate_parsers.derive.proof import ONE_CALL, Trial, trials
from callgate_parsers.derive.turns import Turns
from callgate_parsers.format import Format, FormatError
from callgate_parsers.markers import atoms
from callgate_parsers.presets import PRESETS
from callgate_parsers.syntax import CallSyntax, Envelope
from callgate_parsers.template import Template, TemplateError


class Study:
    """`format` has no calls if the template writes none, or none that can be read back."""

    def __init__(self, template: Template, end_tokens: Collection[str] = ()) -> None:
        self.template = template
        self.end_tokens = end_tokens
        self.conventions = find_conventions(template)
        prober = Prober(template, self.conventions)
        turns = Turns(prober, end_tokens)
        self.trials = trials(turns)
        self.tool_prompt = prober.render([], Reply().tools, generation_prompt=True)
        self.renders = QUESTION in self.tool_prompt + prober.render([], None, generation_prompt=True)
        self.shows_tools = FIRST.name in self.tool_prompt
        self.shows_calls = any(trial.reply.calls for trial in self.trials)
        call = Reply(calls=(FIRST,)) if self.shows_calls else Reply("A call.")
        result = self.conventions.message("tool", RESULT) | {"tool_call_id": FIRST.id, "name": FIRST.name}
        with_result = prober.render([prober.message(call), result], call.tools, generation_prompt=True)
        self.shows_results = RESULT in with_result
        both = Reply(calls=(FIRST, SECOND))
        written = prober.render([prober.message(both)], both.tools).rpartition(QUESTION)[2]
        alone = prober.render([prober.message(Reply(calls=(FIRST,)))], both.tools).rpartition(QUESTION)[2]
        self.shows_one_call_only = self.shows_calls and written.count(SECOND.name) <= alone.count(SECOND.name)
        self.plain_chat = prober.render(
            [prober.message(Reply(ANSWER)), prober.conventions.message("user", RESULT)], None
        )
        self.sample = self.plain_chat + with_result  # Has the markers of every kind of turn.
        self.format = self._best(
            [Format((), turns.reasoning, turns.envelope), *filter(self._is_fit, candidates(turns))]
        )
        for preset in dict.fromkeys(PRESETS.values()):
            if self._is_akin(preset):
                self.format = self.joined(preset)

    def _is_fit(self, format: Format) -> bool:
        """It must read an ordinary call. Python is Python even if the template forgets its quotes."""
        ordinary = (trial for trial in self.trials if trial.name == ONE_CALL)
        return isinstance(format.calls[0].body, PythonCall) or all(trial.passes(format) for trial in ordinary)

    def _best(self, formats: list[Format]) -> Format:
        return min(formats, key=lambda format: len(self.failures(format)))

    def failures(self, format: Format) -> list[Trial]:
        return [trial for trial in self.trials if not trial.passes(format)]

    def disagreements(self, format: Format) -> list[Trial]:
        """The calls that `format` misreads, leaving out those that nothing can read."""
        unreadable = self.failures(self.format) if self.format.calls else []
        return [trial for trial in self.failures(format) if trial.reply.calls and trial not in unreadable]

    def adopt(self, format: Format) -> Format:
        """The format, with the reasoning and the envelope that the template shows."""
        own = self.format
        shown = own.reasoning and not own.reasoning.assumed and not format.envelope.lead
        stated = format.envelope != Envelope(hidden=format.envelope.hidden)
        envelope = (
            format.envelope if format.envelope.lead or (stated and not own.envelope.answer_start) else own.envelope
        )
        envelope = replace(envelope, hidden=tuple(dict.fromkeys(own.envelope.hidden + format.envelope.hidden)))
        return replace(format, reasoning=own.reasoning if shown else format.reasoning, envelope=envelope)

    def joined(self, format: Format) -> Format:
        """The derived format, which also reads the other spellings that an agreeing one knows."""
        own = self.format
        calls = distinct([*own.calls, *format.calls])
        return replace(self.adopt(format), calls=calls, short_ids=own.short_ids or format.short_ids)

    def _is_akin(self, preset: Format) -> bool:
        """Whether the preset describes the same family. Models write more than their templates show."""
        openings = (_first_atom(preset.calls[0]), *preset.envelope.hidden)
        if not self.format.calls or _first_atom(self.format.calls[0]) not in openings:
            return False
        return not self.disagreements(self.adopt(preset))


def _first_atom(syntax: CallSyntax) -> str:
    return "".join(atoms(f"{syntax.start} {syntax.body.opening}")[:1])


def detect_format(chat_template: str, bos_token: str = "<s>", eos_token: str = "</s>") -> Format:
    """The format in which the template writes calls and reasoning. Raises `FormatError` if it writes no calls."""
    try:
        study = Study(Template(chat_template, {"bos_token": bos_token, "eos_token": eos_token}), [eos_token])
    except TemplateError as error:
        raise FormatError(str(error)) from None
    if study.format.calls:
        return study.format
    if written := [trial.text for trial in study.trials if trial.reply.calls]:
        raise FormatError(f"the template writes a call in a way that cannot be read back: {written[0]!r}")
    raise FormatError("the template does not render tool calls")
