"""Probe conversations, and the text that a model would have written for each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from callgate_parsers.conventions import Conventions, Json, named_id
from callgate_parsers.markers import pieces
from callgate_parsers.template import Template, TemplateError
from callgate_parsers.values.schema import kind_of

# Words that no template holds.
QUESTION, ANSWER, THOUGHT, RESULT = "Qzquestion", "Qzanswer", "Qzthought", "Qzresult"
THINKING_ON = {"enable_thinking": True, "thinking": True}
THINKING_OFF = {"enable_thinking": False, "thinking": False}


@dataclass(frozen=True)
class ProbeCall:
    id: str
    name: str
    arguments: Mapping[str, Any]

    def having(self, **arguments: Any) -> "ProbeCall":
        return replace(self, arguments=arguments)


# The keys are in alphabetical order, so that a template that sorts them changes nothing.
FIRST = ProbeCall("QzidFirst", "qzfirst", {"qzkeya": "Qzvaluea", "qzkeyb": "Qzvalueb"})
SECOND = ProbeCall("QzidOther", "qzsecond", {"qzkeyc": "Qzvaluec", "qzkeyd": "Qzvalued"})


@dataclass(frozen=True)
class Reply:
    content: str = ""
    reasoning: str = ""
    calls: tuple[ProbeCall, ...] = ()

    @property
    def tools(self) -> list[Json]:
        return [_tool(call) for call in self.calls or (FIRST,)]


@dataclass(frozen=True)
class Prober:
    template: Template
    conventions: Conventions = Conventions()  # noqa: RUF009
    settings: Mapping[str, Any] = field(default_factory=lambda: THINKING_ON)

    def render(self, later: list[Json], tools: list[Json] | None, generation_prompt: bool = False) -> str:
        """The question and then `later`, or "" if the template refuses."""
        question = self.conventions.message("user", QUESTION)
        for opening in ([self.conventions.message("system", "Be brief."), question], [question]):
            try:
                return self.template.render([*opening, *later], tools, generation_prompt, self.settings)
            except TemplateError:
                continue
        return ""

    def message(self, reply: Reply) -> Json:
        named = self.conventions.ids == "named"
        calls = [
            (named_id(call.name, index) if named else call.id, call.name, call.arguments)
            for index, call in enumerate(reply.calls)
        ]
        return self.conventions.assistant(reply.content, reply.reasoning, calls)

    @cached_property
    def prompt(self) -> str:
        """What follows the question when the model is to reply."""
        return _after_question(self.render([], Reply().tools, generation_prompt=True))

    @cached_property
    def question_end(self) -> str:
        """What follows the question when nothing else does."""
        return _after_question(self.render([], Reply().tools))

    def turn(self, reply: Reply, message: Json | None = None) -> str:
        return _after_question(self.render([message or self.message(reply)], reply.tools))

    def output(self, reply: Reply) -> str:
        """What a model would write after the prompt to give this reply, through the end of its turn."""
        return split_off(self.prompt, self.turn(reply))[1]


def split_off(prompt: str, turn: str) -> tuple[str, str]:
    """What is left of each once their common beginning is gone. They may differ in whitespace."""
    asked, written = pieces(prompt), pieces(turn)
    visible = [[place for place, piece in enumerate(each) if not piece.isspace()] for each in (asked, written)]
    one, other = ([each[place] for place in places] for each, places in zip((asked, written), visible, strict=True))
    count = next((place for place, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), None)
    used = taken = min(len(one), len(other)) if count is None else count
    # Some prompts put instructions before the assistant's header, which a past turn has without them.
    for length in range(min(len(one), len(other)) - used, 0, -1):
        if one[-length:] == other[taken : taken + length]:
            used, taken = len(one), taken + length
            break
    left = "".join(asked[visible[0][used - 1] + 1 if used else 0 :])
    output = "".join(written[visible[1][taken - 1] + 1 if taken else 0 :])
    return (left, output) if left.strip() else ("", output.removeprefix(left))


def _after_question(text: str) -> str:
    return text.rpartition(QUESTION)[2] if QUESTION in text else ""


def _tool(call: ProbeCall) -> Json:
    properties = {key: _schema(value) | {"description": "A value."} for key, value in call.arguments.items()}
    parameters = {"type": "object", "properties": properties, "required": []}
    return {"type": "function", "function": {"name": call.name, "description": "A tool.", "parameters": parameters}}


def _schema(value: object) -> Json:
    if isinstance(value, dict):
        return {"type": "object", "properties": {key: _schema(each) for key, each in value.items()}}
    if isinstance(value, list):
        return {"type": "array", "items": _schema(value[0])}
    return {"type": ["integer", "null"] if value is None else kind_of(value)}
