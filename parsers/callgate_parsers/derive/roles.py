"""Which roles a template knows, and where."""

from itertools import product

from callgate_parsers.conventions import Json
from callgate_parsers.derive.probes import ANSWER, FIRST, QUESTION, RESULT, Prober, Reply
from callgate_parsers.template import TemplateError

_RULE = "Qzrule"


def knows_developer(prober: Prober) -> bool:
    """Many templates print any role that they are given. To know one is to treat it unlike a made-up one."""
    message = prober.conventions.message
    known, unknown = (
        _render(prober, [message(role, _RULE), message("user", QUESTION)], None) for role in ("developer", "qzrole")
    )
    both = [message("system", ANSWER), message("developer", _RULE)]
    beside = [_render(prober, [*order, message("user", QUESTION)], None) for order in (both, both[::-1])]
    return all(_RULE in text and ANSWER in text for text in beside) and known.lower() != unknown.lower().replace(
        "qzrole", "developer"
    )


def takes_system_anywhere(prober: Prober) -> bool:
    message = prober.conventions.message
    question, rule = message("user", QUESTION), message("system", _RULE)
    result = message("tool", RESULT) | {"tool_call_id": FIRST.id}
    # Each is a history, its last word, and what follows the system message.
    histories: tuple[tuple[list[Json], str, list[Json]], ...] = (
        ([question], QUESTION, []),
        ([question, prober.message(Reply(ANSWER))], ANSWER, [message("user", "Go on.")]),
        ([question, prober.message(Reply(calls=(FIRST,))), result], RESULT, []),
    )
    for opening, (before, last, after), tools in product(
        ([], [message("system", "Be brief.")]), histories, (None, Reply().tools)
    ):
        start, found, _ = _render(prober, [*opening, *before, *after], tools).partition(last)
        text = _render(prober, [*opening, *before, rule, *after], tools)
        if found and not (text.startswith(start + last) and _RULE in text[len(start) :]):
            return False
    return True


def _render(prober: Prober, messages: list[Json], tools: list[Json] | None) -> str:
    try:
        return prober.template.render(messages, tools)
    except TemplateError:
        return ""
