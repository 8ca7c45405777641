"""Proving that a template's joins are found rightly, which `exact_history` depends on."""

import json
from typing import NamedTuple

from callgate_parsers.derive.analysis import TemplateAnalysis
from callgate_parsers.derive.probes import (
    ANSWER,
    FIRST,
    QUESTION,
    SECOND,
    THOUGHT,
    TWO_CALL_REPLY,
    ProbeCall,
)
from callgate_router.core.errors import RequestError
from callgate_router.core.ids import pack_ids
from callgate_router.core.request import Conversation, PastCall, Turn
from callgate_router.models.formats.resolution import ResolvedFormat
from callgate_router.models.prompts.escaping import ControlTokenEscaper
from callgate_router.models.prompts.joins import Encode, JoinFinder
from callgate_router.models.prompts.renderer import Renderer


class _Trial(NamedTuple):
    name: str
    reply: Turn
    new_turns: list[Turn]
    has_tools: bool = True
    # Whether a join must be found. Where none is, a request is rendered as usual, which is safe.
    is_required: bool = True


def _calls(*calls: ProbeCall) -> Turn:
    past_calls = (PastCall(call.id, call.name, json.dumps(call.arguments)) for call in calls)
    return Turn("assistant", reasoning=THOUGHT, calls=tuple(past_calls))


_ANSWER = Turn("assistant", ANSWER, reasoning=THOUGHT)
_NEXT_QUESTION = Turn("user", "Qznext")
_REMINDER = Turn("system", "Qzreminder")
_RESULT = Turn("tool", "Qzone", call_id=FIRST.id)
_OTHER_RESULT = Turn("tool", "Qzother", call_id=SECOND.id)
_TRIALS = (
    _Trial("an answer", _ANSWER, [_NEXT_QUESTION], has_tools=False),
    _Trial("an answer beside tools", _ANSWER, [_NEXT_QUESTION]),
    _Trial("a call", _calls(FIRST), [_RESULT]),
    _Trial("two calls", _calls(FIRST, SECOND), [_RESULT, _OTHER_RESULT], is_required=False),
    _Trial("a call and a question", _calls(FIRST), [_RESULT, _NEXT_QUESTION], is_required=False),
    _Trial("a call and a reminder", _calls(FIRST), [_RESULT, _REMINDER], is_required=False),
)
_EARLIER_WORDS = (QUESTION, ANSWER, THOUGHT, *FIRST.arguments.values(), *SECOND.arguments.values())


def find_join_problem(analysis: TemplateAnalysis, finder: JoinFinder, encode: Encode) -> str | None:
    """Why the template's replies cannot be joined to what follows them, or None if they can."""
    for trial in _TRIALS:
        if trial.reply.calls and not (analysis.shows_tools or analysis.shows_calls):
            continue
        with_tools = trial.has_tools and analysis.shows_tools
        try:
            problem = _problem_in(trial, finder, encode, with_tools)
        except RequestError:
            problem = "the template refuses it" if trial.is_required else None
        if problem:
            return f"after {trial.name}, {problem}"
    return None


def find_join_problem_in_text(resolved: ResolvedFormat) -> str | None:
    """The same for a template that has no tokenizer. Each byte then stands for a token."""
    renderer = Renderer(resolved.analysis, resolved.format, ControlTokenEscaper(()))
    return find_join_problem(
        analysis=resolved.analysis,
        finder=JoinFinder(resolved.analysis, {byte: bytes([byte]) for byte in range(256)}),
        encode=lambda conversation: pack_ids(list(renderer.render(conversation).encode())),
    )


def _problem_in(trial: _Trial, finder: JoinFinder, encode: Encode, with_tools: bool) -> str | None:
    conversation = Conversation(
        turns=[Turn("user", QUESTION), trial.reply, *trial.new_turns],
        tools=[dict(tool) for tool in TWO_CALL_REPLY.tools] if with_tools else [],
    )
    join = finder.find(conversation, 1, encode)
    if not join:
        return "the place where the reply ends cannot be found" if trial.is_required else None
    text = join.split_token + finder.spell(join.ids)
    if any(turn.content.encode() not in text for turn in trial.new_turns):
        return "the new turns do not all follow the reply"
    if any(word.encode() in text for word in _EARLIER_WORDS):
        return "earlier turns are written again"
    # Some templates put each result right after its call, which a model's own reply cannot have.
    if len(trial.reply.calls) < 2 and not finder.spell(encode(conversation)).endswith(text):
        return "what follows depends on the reply's text"
    return None
