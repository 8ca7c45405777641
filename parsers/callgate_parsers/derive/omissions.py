"""Finding the kinds of history of which a template leaves something out, without an error."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

from callgate_parsers.derive.probes import (
    ANSWER,
    ANSWER_REPLY,
    FIRST,
    INSTRUCTION,
    ONE_CALL_REPLY,
    QUESTION,
    RESULT,
    SECOND,
    THOUGHT,
    TWO_CALL_REPLY,
    VALUE_A,
    Prober,
    Reply,
)
from callgate_parsers.templates.conventions import Json, named_id
from callgate_parsers.templates.template import TemplateError

_STRAY_RESULT = "Qzstray"
_TOOLS = ONE_CALL_REPLY.tools

Beginning = Literal["nothing", "user", "assistant", "assistant_and_no_user"]
"""What follows a conversation's opening system messages."""


@dataclass(frozen=True)
class Omissions:
    """What one template leaves out. A history that it refuses is not counted here."""

    # When the opening system message is left out: whether there are tools, and the last role.
    system: frozenset[tuple[bool, str]]
    # When the tools are left out: whether a system message opens, and how the rest begins.
    tools: frozenset[tuple[bool, Beginning]]
    # When calls with no user's message before them are left out: whether a system message opens.
    opening_calls: frozenset[bool]
    # Whether calls are left out if their message also has text, or if no tools are declared.
    calls_beside_text: bool
    calls_without_tools: bool
    # Whether a result that answers no call before it is left out, or gets another call's name.
    stray_result_after_text: bool
    stray_result_after_calls: bool
    # Whether a result is left out if an earlier one had the same id.
    result_with_repeated_id: bool
    # The roles of the messages that make earlier reasoning disappear when they follow a result.
    roles_that_hide_reasoning: frozenset[str]


def find_omissions(prober: Prober) -> Omissions:
    question = prober.conventions.message("user", QUESTION)
    answer = prober.message(ANSWER_REPLY)
    loop = _tool_loop(prober)
    shows_calls = VALUE_A in (_render(prober, loop) or "")
    beside_text = _render(prober, _tool_loop(prober, ANSWER))
    without_tools = _render(prober, loop, tools=None)
    return Omissions(
        system=_when_system_is_left_out(prober),
        tools=_when_tools_are_left_out(prober),
        opening_calls=frozenset(
            bool(opening)
            for opening in ([], [prober.conventions.message("system", INSTRUCTION)])
            if shows_calls and _leaves_out(VALUE_A, _render(prober, [*opening, *loop[1:]]))
        ),
        calls_beside_text=shows_calls and _leaves_out(VALUE_A, beside_text),
        calls_without_tools=shows_calls and _leaves_out(VALUE_A, without_tools),
        stray_result_after_text=any(
            _loses_stray_result(prober, before)
            for before in ([question, answer], [*loop, question])
        ),
        stray_result_after_calls=_loses_stray_result(prober, loop),
        result_with_repeated_id=_loses_result_with_repeated_id(prober),
        roles_that_hide_reasoning=_roles_that_hide_reasoning(prober),
    )


def _when_system_is_left_out(prober: Prober) -> frozenset[tuple[bool, str]]:
    system = prober.conventions.message("system", INSTRUCTION)
    question = prober.conventions.message("user", QUESTION)
    histories = [
        [system],
        [system, question],
        [system, question, prober.message(ANSWER_REPLY)],
        [system, *_tool_loop(prober)],
    ]
    return frozenset(
        (has_tools, messages[-1]["role"])
        for has_tools, messages in product((False, True), histories)
        if _leaves_out(INSTRUCTION, _render(prober, messages, _TOOLS if has_tools else None))
    )


def _when_tools_are_left_out(prober: Prober) -> frozenset[tuple[bool, Beginning]]:
    system = prober.conventions.message("system", INSTRUCTION)
    question, *call_and_result = _tool_loop(prober)
    histories: dict[Beginning, list[Json]] = {
        "nothing": [],
        "user": [question],
        "assistant": [prober.message(ANSWER_REPLY), question],
        "assistant_and_no_user": call_and_result,
    }
    found = set()
    for opening, (beginning, messages) in product(([], [system]), histories.items()):
        # This tool is not the one that is called, so only its declaration has its name.
        prompt = _render(prober, [*opening, *messages], Reply(calls=(SECOND,)).tools)
        if _leaves_out(SECOND.name, prompt):
            found.add((bool(opening), beginning))
    return frozenset(found)


def _loses_stray_result(prober: Prober, before: list[Json]) -> bool:
    stray = prober.conventions.message("tool", _STRAY_RESULT) | {"tool_call_id": "QzidStray"}
    without_stray = _render(prober, before)
    with_stray = _render(prober, [*before, stray])
    if not without_stray or not with_stray:
        return False
    is_misnamed = with_stray.count(FIRST.name) > without_stray.count(FIRST.name)
    return is_misnamed or _STRAY_RESULT not in with_stray


def _loses_result_with_repeated_id(prober: Prober) -> bool:
    question = prober.conventions.message("user", QUESTION)
    results = [prober.result_message(call.id) for call in TWO_CALL_REPLY.calls]
    calls = prober.message(TWO_CALL_REPLY)
    once = _render(prober, [question, calls, *results])
    twice = _render(prober, [question, calls, *results, calls, *reversed(results)])
    return bool(once and twice and twice.count(RESULT) < 2 * once.count(RESULT))


def _roles_that_hide_reasoning(prober: Prober) -> frozenset[str]:
    loop = _tool_loop(prober)
    if THOUGHT not in (_render(prober, loop) or ""):
        return frozenset()
    message = prober.conventions.message
    return frozenset(
        role
        for role in ("system", "developer", "user")
        if _leaves_out(THOUGHT, _render(prober, [*loop, message(role, INSTRUCTION)]))
    )


def _tool_loop(prober: Prober, text: str = "") -> list[Json]:
    """Return a question, a call with this text or else with reasoning, and its result."""
    call = prober.message(replace(ONE_CALL_REPLY, content=text, reasoning="" if text else THOUGHT))
    id = named_id(FIRST.name, 0) if prober.conventions.ids == "named" else FIRST.id
    return [prober.conventions.message("user", QUESTION), call, prober.result_message(id)]


def _leaves_out(word: str, prompt: str | None) -> bool:
    return prompt is not None and word not in prompt


def _render(prober: Prober, messages: list[Json], tools: list[Json] | None = _TOOLS) -> str | None:
    """Render exactly these messages, unlike `Prober.render`. Return None if they are refused."""
    try:
        return prober.template.render(messages, tools, arguments=prober.variables)
    except TemplateError:
        return None
