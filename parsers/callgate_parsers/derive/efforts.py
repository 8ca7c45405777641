"""Finding the values of `reasoning_effort` that a template knows."""

import re
from collections.abc import Collection
from dataclasses import replace

from callgate_parsers.derive.probes import ANSWER_REPLY, THINKING_OFF, THINKING_ON, Prober

_NO_REASONING = "none"
_EFFORTS = (_NO_REASONING, "minimal", "low", "medium", "high", "xhigh", "max")  # Lowest first.
_USUAL_EFFORTS = ("medium", "high", "low")  # The likeliest default first.
_MADE_UP_EFFORT = "qzeffort"


def nearest_effort(effort: str, known: Collection[str]) -> str | None:
    """Return the known effort that is nearest to this one, and the higher if two are.

    A request to reason a little never becomes one not to reason.
    """
    candidates = [
        each
        for each in reversed(_EFFORTS)
        if each in known and (each != _NO_REASONING or effort == _NO_REASONING)
    ]
    rank = _EFFORTS.index
    return min(candidates, key=lambda each: abs(rank(each) - rank(effort)), default=None)


def find_efforts(prober: Prober) -> set[str]:
    """Return the efforts that may be given to the template. If it tells none apart, all may.

    An effort is known if it gives another prompt than a made-up one does.
    """
    prompts = {effort: _prompt(prober, effort, effort != _NO_REASONING) for effort in _EFFORTS}
    made_up = {thinks: _prompt(prober, _MADE_UP_EFFORT, thinks) for thinks in (True, False)}
    accepted = {effort for effort in _EFFORTS if prompts[effort]}
    known = {
        effort
        for effort in accepted
        if prompts[effort] != made_up[effort != _NO_REASONING].replace(_MADE_UP_EFFORT, effort)
    }
    if not made_up[True]:
        return known
    if _MADE_UP_EFFORT in made_up[True]:
        # The template prints whatever it gets, so it cannot say what its model was trained on.
        return known | set(_USUAL_EFFORTS)
    if not known:
        return accepted
    return known | _default_effort(made_up[True], {effort: prompts[effort] for effort in known})


def _default_effort(default_prompt: str, other_prompts: dict[str, str]) -> set[str]:
    """Return the effort that the template uses in place of an unknown one, if one is left for it.

    It is the one that only the default prompt names, or else the likeliest.
    """
    only_by_default = _words(default_prompt).difference(*map(_words, other_prompts.values()))
    named = [effort for effort in _EFFORTS[1:] if effort in only_by_default]
    return set([each for each in (*named, *_USUAL_EFFORTS) if each not in other_prompts][:1])


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _prompt(prober: Prober, effort: str, thinks: bool) -> str:
    """Return the prompt in lower case, or "" if the template refuses the effort."""
    switches = THINKING_ON if thinks else THINKING_OFF
    prober = replace(prober, variables={**switches, "reasoning_effort": effort})
    with_tools = prober.render([], ANSWER_REPLY.tools, generation_prompt=True)
    return (with_tools or prober.render([], tools=None, generation_prompt=True)).lower()
