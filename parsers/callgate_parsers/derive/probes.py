"""The probes: made-up replies, and the `Prober` that renders them through a template."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from callgate_parsers.core.schema import json_type_of
from callgate_parsers.derive.alignment import split_off_prompt
from callgate_parsers.templates.conventions import Conventions, Json, named_id
from callgate_parsers.templates.template import Template, TemplateError

# Every word of a probe begins with "qz", so that no template contains it.
QUESTION = "Qzquestion"
ANSWER = "Qzanswer"
THOUGHT = "Qzthought"
RESULT = "Qzresult"
INSTRUCTION = "Qzrule"

# The variables with which templates turn reasoning on and off.
THINKING_ON = {"enable_thinking": True, "thinking": True}
THINKING_OFF = {"enable_thinking": False, "thinking": False}


@dataclass(frozen=True)
class ProbeCall:
    """A made-up call."""

    id: str
    name: str
    arguments: Mapping[str, Any]

    def having(self, **arguments: Any) -> "ProbeCall":
        """Return the same call with other arguments."""
        return replace(self, arguments=arguments)


# The ids have nine letters, as some templates demand. The keys are in alphabetical order, so that
# a template that sorts them changes nothing.
FIRST = ProbeCall("QzidFirst", "qzfirst", {"qzkeya": "Qzvaluea", "qzkeyb": "Qzvalueb"})
SECOND = ProbeCall("QzidOther", "qzsecond", {"qzkeyc": "Qzvaluec", "qzkeyd": "Qzvalued"})

# The arguments of `FIRST`.
KEY_A, KEY_B = FIRST.arguments
VALUE_A, VALUE_B = FIRST.arguments.values()


@dataclass(frozen=True)
class Reply:
    """A made-up reply of the assistant."""

    content: str = ""
    reasoning: str = ""
    calls: tuple[ProbeCall, ...] = ()

    @property
    def tools(self) -> list[Json]:
        """The tools that the calls fit. A reply without calls still gets one."""
        return [_tool_for(call) for call in self.calls or (FIRST,)]


ANSWER_REPLY = Reply(ANSWER)
ONE_CALL_REPLY = Reply(calls=(FIRST,))
TWO_CALL_REPLY = Reply(calls=(FIRST, SECOND))


@dataclass(frozen=True)
class Prober:
    """Renders probes through one template.

    Every conversation begins with the user's `QUESTION`. The text after that word is what matters,
    since the system prompt and the list of tools usually come before it.
    """

    template: Template
    conventions: Conventions = Conventions()  # noqa: RUF009
    variables: Mapping[str, Any] = field(default_factory=lambda: THINKING_ON)

    def render(
        self, messages: list[Json], tools: list[Json] | None, generation_prompt: bool = False
    ) -> str:
        """Render the question and then `messages`. Return "" if the template refuses."""
        try:
            return self.render_or_raise(messages, tools, generation_prompt)
        except TemplateError:
            return ""

    def render_or_raise(
        self, messages: list[Json], tools: list[Json] | None, generation_prompt: bool
    ) -> str:
        system = self.conventions.message("system", "Be brief.")
        question = self.conventions.message("user", QUESTION)
        render = partial(
            self.template.render,
            tools=tools,
            add_generation_prompt=generation_prompt,
            arguments=self.variables,
        )
        try:
            return render([system, question, *messages])
        except TemplateError:  # Some templates need a system message, and some refuse one.
            return render([question, *messages])

    def message(self, reply: Reply) -> Json:
        """Return the reply as a message, in the shape that the template expects."""
        calls = []
        for index, call in enumerate(reply.calls):
            id = named_id(call.name, index) if self.conventions.ids == "named" else call.id
            calls.append((id, call.name, call.arguments))
        return self.conventions.assistant(reply.content, reply.reasoning, calls)

    def result_message(self, call_id: str) -> Json:
        """Return the message with which a tool answers a call."""
        return self.conventions.message("tool", RESULT) | {"tool_call_id": call_id}

    @cached_property
    def prompt(self) -> str:
        """What follows the question when the model is to reply."""
        return _after_question(self.render([], ANSWER_REPLY.tools, generation_prompt=True))

    @cached_property
    def question_end(self) -> str:
        """What follows the question when nothing else does."""
        return _after_question(self.render([], ANSWER_REPLY.tools))

    def turn(self, reply: Reply) -> str:
        """Return what follows the question when this reply does, with the assistant's header."""
        return _after_question(self.render([self.message(reply)], reply.tools))

    def output(self, reply: Reply) -> str:
        """Return what a model writes for this reply, from the prompt to the end of its turn."""
        _, output = split_off_prompt(self.prompt, self.turn(reply))
        return output


def _after_question(text: str) -> str:
    return text.rpartition(QUESTION)[2] if QUESTION in text else ""


def _tool_for(call: ProbeCall) -> Json:
    properties = {
        key: _schema_for(value) | {"description": "A value."}
        for key, value in call.arguments.items()
    }
    parameters = {"type": "object", "properties": properties, "required": []}
    function = {"name": call.name, "description": "A tool.", "parameters": parameters}
    return {"type": "function", "function": function}


def _schema_for(value: object) -> Json:
    if isinstance(value, dict):
        properties = {key: _schema_for(item) for key, item in value.items()}
        return {"type": "object", "properties": properties}
    if isinstance(value, list):
        return {"type": "array", "items": _schema_for(value[0])}
    if value is None:
        return {"type": ["integer", "null"]}
    return {"type": json_type_of(value)}
