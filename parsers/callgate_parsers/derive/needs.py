"""Finding a template's conventions: each is tried until the template renders what it was given."""

import json
import re
from dataclasses import replace
from itertools import product
from typing import Any

from callgate_parsers.conventions import THINKING_PART, Conventions, named_id
from callgate_parsers.derive.probes import ANSWER, FIRST, QUESTION, RESULT, THOUGHT, Prober, Reply
from callgate_parsers.derive.roles import knows_developer, takes_system_anywhere
from callgate_parsers.template import Template

THOUGHTFUL = re.compile("think|thought|reason|plan|analy|reflect|scratch", re.IGNORECASE)
_CALL = Reply(calls=(FIRST,))


def find_conventions(template: Template) -> Conventions:
    prober = Prober(template)
    if QUESTION not in prober.render([], None, True):
        parts = Prober(template, Conventions(content_as_parts=True))
        prober = parts if QUESTION in parts.render([], None, True) else prober
    prober = _with_calls(prober)
    return replace(
        prober.conventions,
        reasoning_key=_reasoning_key(prober),
        knows_developer=knows_developer(prober),
        system_anywhere=takes_system_anywhere(prober),
    )


def _changed(prober: Prober, **changes: Any) -> Prober:
    return replace(prober, conventions=replace(prober.conventions, **changes))


def _with_calls(prober: Prober) -> Prober:
    as_string = json.dumps(json.dumps(FIRST.arguments))
    misspelled = (repr(FIRST.arguments), as_string, json.dumps(as_string))
    working = []
    for ids, null, text in product(("any", "named"), (False, True), (False, True)):
        candidate = _changed(prober, ids=ids, null_content=null, arguments_as_text=text)
        turn = candidate.turn(_CALL)
        if all(word in turn for word in (FIRST.name, *FIRST.arguments.values())):
            working.append(candidate)
            if not any(spelling in turn for spelling in misspelled):
                working = [candidate]
                break
    if not working:
        return prober
    if working[0].conventions.ids == "any" and named_id(FIRST.name, 0) in working[0].turn(_CALL):
        return _changed(working[0], ids="named_in_turn")
    return _changed(working[0], ids="short") if _needs_short_ids(working[0]) else working[0]


def _needs_short_ids(prober: Prober) -> bool:
    """Whether the template refuses a longer id, or cuts it."""

    def rendered(id: str) -> str:
        call = prober.message(Reply(calls=(replace(FIRST, id=id),)))
        return prober.render([call, prober.conventions.message("tool", RESULT) | {"tool_call_id": id}], _CALL.tools)

    short, long = rendered(FIRST.id), rendered(f"call_{FIRST.id}")
    return bool(short and not long) or (FIRST.id in short and f"call_{FIRST.id}" not in long)


class _Watched(dict[str, Any]):
    """A message that notes which keys a template looks for."""

    def __init__(self, message: dict[str, Any], asked: list[str]) -> None:
        super().__init__(message)
        self._asked = asked

    def __missing__(self, key: str) -> Any:
        self._asked.append(key)
        raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        self._asked.append(str(key))
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._asked.append(key)
        return super().get(key, default)


def _reasoning_key(prober: Prober) -> str | None:
    replies = (Reply(ANSWER), _CALL)
    asked = ["reasoning_content", "thinking"]
    for reply in replies:
        prober.turn(reply, _Watched(prober.message(reply), asked))
    for key in dict.fromkeys([*filter(THOUGHTFUL.search, map(str, asked)), THINKING_PART]):
        candidate = _changed(prober, reasoning_key=key)
        turns = (candidate.turn(replace(reply, reasoning=THOUGHT)) for reply in replies)
        # A template that knows no parts prints the list itself.
        if any(THOUGHT in turn and not re.search(r"""["']thinking["'], *["']thinking""", turn) for turn in turns):
            return key
    return None
