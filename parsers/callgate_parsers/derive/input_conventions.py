"""Finding the shape of message that a template expects, which is its `Conventions`.

Each convention is found by trying the possibilities until the probe's words appear in the text.
"""

import json
import re
from dataclasses import replace
from itertools import product
from typing import Any

from callgate_parsers.derive.probes import (
    ANSWER_REPLY,
    FIRST,
    ONE_CALL_REPLY,
    QUESTION,
    THOUGHT,
    Prober,
    Reply,
)
from callgate_parsers.derive.reasoning import REASONING_WORD
from callgate_parsers.derive.roles import knows_developer, takes_system_anywhere
from callgate_parsers.templates.conventions import THINKING_PART, Conventions, named_id
from callgate_parsers.templates.template import Template

# What shows that a template printed a list of content parts itself, because it knows no parts.
_PRINTED_THINKING_PART = re.compile(r"""["']thinking["'], *["']thinking""")


def find_conventions(template: Template) -> Conventions:
    prober = _with_content_shape(Prober(template))
    prober = _with_call_shape(prober)
    return replace(
        prober.conventions,
        reasoning_key=_find_reasoning_key(prober),
        knows_developer=knows_developer(prober),
        system_anywhere=takes_system_anywhere(prober),
    )


def _with_conventions(prober: Prober, **changes: Any) -> Prober:
    return replace(prober, conventions=replace(prober.conventions, **changes))


def _with_content_shape(prober: Prober) -> Prober:
    """Return a prober that gives content as a string, or as parts if only those are rendered."""
    for candidate in (prober, _with_conventions(prober, content_as_parts=True)):
        if QUESTION in candidate.render([], tools=None, generation_prompt=True):
            return candidate
    return prober


def _with_call_shape(prober: Prober) -> Prober:
    """Return a prober whose calls the template renders, or the same one if it renders none."""
    found = _first_that_renders_calls(prober)
    if not found:
        return prober
    # A template that writes a named id although it was given another makes up the ids itself.
    if found.conventions.ids == "any" and named_id(FIRST.name, 0) in found.turn(ONE_CALL_REPLY):
        return _with_conventions(found, ids="named_in_turn")
    if _needs_short_ids(found):
        return _with_conventions(found, ids="short")
    return found


def _first_that_renders_calls(prober: Prober) -> Prober | None:
    """Try each shape of a call, and return the first whose name and values are rendered.

    Arguments of the wrong type are often rendered all the same, as a Python dict or as JSON inside
    a string. Such a shape is used only if no other works.
    """
    encoded_twice = json.dumps(json.dumps(FIRST.arguments))
    wrong_spellings = (repr(FIRST.arguments), encoded_twice, json.dumps(encoded_twice))
    words = (FIRST.name, *FIRST.arguments.values())
    fallback = None
    shapes = product(("any", "named"), (False, True), (False, True))
    for ids, null_content, arguments_as_text in shapes:
        candidate = _with_conventions(
            prober, ids=ids, null_content=null_content, arguments_as_text=arguments_as_text
        )
        turn = candidate.turn(ONE_CALL_REPLY)
        if not all(word in turn for word in words):
            continue
        if not any(spelling in turn for spelling in wrong_spellings):
            return candidate
        fallback = fallback or candidate
    return fallback


def _needs_short_ids(prober: Prober) -> bool:
    """Return whether the template refuses an id of more than nine characters, or shortens it."""

    def render_with_id(id: str) -> str:
        reply = Reply(calls=(replace(FIRST, id=id),))
        return prober.render([prober.message(reply), prober.result_message(id)], reply.tools)

    long_id = f"call_{FIRST.id}"
    with_short_id = render_with_id(FIRST.id)
    with_long_id = render_with_id(long_id)
    refuses_long_id = bool(with_short_id) and not with_long_id
    shortens_long_id = FIRST.id in with_short_id and long_id not in with_long_id
    return refuses_long_id or shortens_long_id


class _RecordingMessage(dict[str, Any]):
    """A message that records in `asked_keys` the keys that a template looks for in it."""

    def __init__(self, message: dict[str, Any], asked_keys: list[str]) -> None:
        super().__init__(message)
        self._asked_keys = asked_keys

    def __missing__(self, key: str) -> Any:
        self._asked_keys.append(key)
        raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        self._asked_keys.append(str(key))
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._asked_keys.append(key)
        return super().get(key, default)


def _find_reasoning_key(prober: Prober) -> str | None:
    """Return the message's key under which the template renders reasoning, if there is one.

    Templates use many names for it. So besides the two usual ones, this tries each key that the
    template is seen to look for and whose name suggests reasoning.
    """
    replies = (ANSWER_REPLY, ONE_CALL_REPLY)
    asked_keys = ["reasoning_content", "thinking"]
    for reply in replies:
        prober.render([_RecordingMessage(prober.message(reply), asked_keys)], reply.tools)
    likely_keys = filter(REASONING_WORD.search, map(str, asked_keys))
    for key in dict.fromkeys([*likely_keys, THINKING_PART]):
        candidate = _with_conventions(prober, reasoning_key=key)
        for reply in replies:
            turn = candidate.turn(replace(reply, reasoning=THOUGHT))
            if THOUGHT in turn and not _PRINTED_THINKING_PART.search(turn):
                return key
    return None
