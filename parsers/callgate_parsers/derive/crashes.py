"""Finding a fault in a template itself, which the other probes would take for a refusal."""

from typing import NamedTuple

from callgate_parsers.derive.probes import ANSWER_REPLY, FIRST, ONE_CALL_REPLY, Prober
from callgate_parsers.templates.template import TemplateCrash, TemplateError


class Crash(NamedTuple):
    """A template's own error, and the conversation that caused it, in words."""

    conversation: str
    error: str


def find_crash(prober: Prober, shows_tools: bool) -> Crash | None:
    """Return the template's error on the simplest ordinary conversation that it crashes on."""
    tools = ONE_CALL_REPLY.tools
    call = prober.message(ONE_CALL_REPLY)
    result = prober.result_message(FIRST.id) | {"name": FIRST.name}
    next_question = prober.conventions.message("user", "More.")
    usual_tools = tools if shows_tools else None  # Some templates are meant only for tool use.
    conversations = {
        "a question": ([], usual_tools),
        "a second question": ([prober.message(ANSWER_REPLY), next_question], usual_tools),
        "a question with tools": ([], tools),
    }
    if shows_tools:  # Any other template is never given a call.
        conversations["a tool call and its result"] = ([call, result], tools)
    for name, (messages, its_tools) in conversations.items():
        try:
            prober.render_or_raise(messages, its_tools, generation_prompt=True)
        except TemplateCrash as error:
            return Crash(name, str(error))
        except TemplateError:
            continue
    return None
