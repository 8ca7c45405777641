"""Finding whether a template knows the role "developer", and where it takes a system message."""

from itertools import product

from callgate_parsers.derive.probes import (
    ANSWER,
    ANSWER_REPLY,
    FIRST,
    INSTRUCTION,
    ONE_CALL_REPLY,
    QUESTION,
    RESULT,
    Prober,
)
from callgate_parsers.templates.conventions import Json
from callgate_parsers.templates.template import TemplateError

_MADE_UP_ROLE = "qzrole"


def knows_developer(prober: Prober) -> bool:
    """Return whether the template knows the role "developer".

    Many templates print any role that they are given, so this one must come out differently from
    a made-up one. Its text must also be kept beside a system message, in either order.
    """
    message = prober.conventions.message
    question = message("user", QUESTION)
    developer = message("developer", INSTRUCTION)
    system = message("system", ANSWER)

    as_developer = _render(prober, [developer, question])
    as_made_up = _render(prober, [message(_MADE_UP_ROLE, INSTRUCTION), question])
    if as_developer.lower() == as_made_up.lower().replace(_MADE_UP_ROLE, "developer"):
        return False
    beside_system = [
        _render(prober, [system, developer, question]),
        _render(prober, [developer, system, question]),
    ]
    return all(INSTRUCTION in text and ANSWER in text for text in beside_system)


def takes_system_anywhere(prober: Prober) -> bool:
    """Return whether a system message in the middle stays there and changes nothing before it.

    It is tried after a question, an answer and a tool's result, with and without tools and an
    opening system message.
    """
    message = prober.conventions.message
    question = message("user", QUESTION)
    answer = prober.message(ANSWER_REPLY)
    call = prober.message(ONE_CALL_REPLY)
    late_system = message("system", INSTRUCTION)
    openings: list[list[Json]] = [[], [message("system", "Be brief.")]]
    # The messages before the system message, their last word, and the messages after it.
    histories: list[tuple[list[Json], str, list[Json]]] = [
        ([question], QUESTION, []),
        ([question, answer], ANSWER, [message("user", "Go on.")]),
        ([question, call, prober.result_message(FIRST.id)], RESULT, []),
    ]
    for opening, history, tools in product(openings, histories, (None, ANSWER_REPLY.tools)):
        before, last_word, after = history
        without_system = _render(prober, [*opening, *before, *after], tools)
        earlier_text, found, _ = without_system.partition(last_word)
        if not found:
            continue  # The template cannot show this history in any case.
        with_system = _render(prober, [*opening, *before, late_system, *after], tools)
        keeps_earlier_text = with_system.startswith(earlier_text + last_word)
        if not keeps_earlier_text or INSTRUCTION not in with_system[len(earlier_text) :]:
            return False
    return True


def _render(prober: Prober, messages: list[Json], tools: list[Json] | None = None) -> str:
    """Render exactly these messages, unlike `Prober.render`. Return "" if the template refuses."""
    try:
        return prober.template.render(messages, tools)
    except TemplateError:
        return ""
