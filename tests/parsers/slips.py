"""Making one slip in the markup of a well-formed output, and judging what a parser makes of it."""

import json
import random
import re
from typing import NamedTuple

from callgate_parsers.bodies.tagged import Tagged
from callgate_parsers.core.markers import fill
from tests.support import shared

RIGHT = "Right"
BROKEN = "Reported as broken"
TWO_READINGS = "Another well-formed call"
WRONG = "Wrong but marked complete"
OPERATIONS = ("delete", "double", "damage")

# A marker is a tag or the beginning of one, and a delimiter is one of these characters.
_MARKUP = re.compile(
    r"""<!\[CDATA\[|\]\]>|<[^<>\s=\0]+>|\[[A-Z_]+\]|</?[^\s<>="'\0]+|```|[<>\[\](){}=:,"']"""
)


class Slip(NamedTuple):
    """An output with one slip."""

    case: dict
    format: object
    operation: str
    markup: str
    text: str


def slips_of_template(name):
    """Yield each slip that can be made in the shared cases of a template."""
    format = shared.analysis(name).format
    for case in shared.cases(name):
        if case["expected"]["calls"]:
            yield from slips_of(case, format)


def slips_of(case, format):
    """Yield each slip that can be made in the markup of a case's calls."""
    text = case["text"]
    rng = random.Random(text)
    for found in _MARKUP.finditer(_only_markup(case, format)):
        markup = found[0]
        for operation in OPERATIONS:
            if operation == "damage" and len(markup) < 4:
                continue  # A delimiter has one character, so it can only be deleted or doubled.
            changed = {"delete": "", "double": markup * 2}.get(operation)
            changed = _damaged(markup, rng) if changed is None else changed
            yield Slip(
                case,
                format,
                operation,
                markup,
                text[: found.start()] + changed + text[found.end() :],
            )


def outcome(slip, calls):
    """Judge the calls that a parser found, each as its name, JSON arguments and completeness."""
    expected = [(each["name"], each["arguments"]) for each in slip.case["expected"]["calls"]]
    complete = [(name, decoded(text)) for name, text, is_complete in calls if is_complete]
    if _canonical(complete) == _canonical(expected) and len(calls) == len(expected):
        return RIGHT
    right_calls = list(map(_canonical, expected))
    wrong_calls = [call for call in complete if _canonical(call) not in right_calls]
    if not wrong_calls:
        return BROKEN
    lost_nothing = _keys_of(complete) == _keys_of(expected)
    if lost_nothing and all(_is_written_whole(slip, *call) for call in wrong_calls):
        return TWO_READINGS
    return WRONG


def _keys_of(calls):
    return [sorted(arguments) if isinstance(arguments, dict) else None for _, arguments in calls]


def _is_written_whole(slip, name, arguments):
    """Return whether the text has this call with all its markers, as in `<param=n>>3</param>`.

    The slip has then made another well-formed call, and no parser can know that it was a slip.
    """
    for syntax in slip.format.calls:
        body = syntax.body
        if not isinstance(body, Tagged):
            if body.write(arguments, name=name, id="", index="") in slip.text:
                return True
        elif name in slip.text and all(
            _has_tag(slip.text, body, key, value) for key, value in arguments.items()
        ):
            return True
    return False


def _has_tag(text, body, key, value):
    spellings = [value] if isinstance(value, str) else [json.dumps(value), repr(value)]
    tags = (
        tag.start + key + fill(tag.assign, key=key) + spelling + fill(tag.end, key=key)
        for tag in body.tags
        for spelling in spellings
    )
    return any(tag in text for tag in tags)


def _damaged(markup, rng):
    """Drop, repeat or swap a character, or put a slash before the last, as in `</parameter/>`."""
    place = rng.randrange(len(markup) - 1)
    before, first, second, after = (
        markup[:place],
        markup[place],
        markup[place + 1],
        markup[place + 2 :],
    )
    damages = [
        before + second + after,
        markup[:-1],
        before + first + second + second + after,
        before + second + first + after,
        markup[:-1] + "/" + markup[-1],
    ]
    return rng.choice([each for each in damages if each != markup])


def _only_markup(case, format):
    """Return the case's text, with all that is not the markup of its calls blanked out."""
    text = case["text"]
    expected = case["expected"]
    start = 0
    for prose in (expected["reasoning"], expected["content"]):
        if prose and prose in text and text.index(prose) < text.index(expected["calls"][0]["name"]):
            start = text.index(prose) + len(prose)
        elif prose:
            text = text.replace(prose, "\0" * len(prose))
    if format.reasoning and not format.envelope.lead:
        end = format.reasoning.end.strip()
        start = max(start, text.find(end) + len(end) if end in text else 0)
    text = "\0" * start + text[start:]
    body = format.calls[0].body
    containers_are_text = isinstance(body, Tagged) or getattr(body, "quotes_all", False)
    for call in expected["calls"]:
        for value in call["arguments"].values():
            for spelling in _spellings(value, containers_are_text):
                text = text.replace(spelling, "\0" * len(spelling))
    return text


def _spellings(value, containers_are_text):
    """Return the ways in which a value's own punctuation may stand in an output."""
    if isinstance(value, str):
        spellings = [value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]]
        spellings += [repr(value)[1:-1], value.replace("'", "\\'")]
        return [each for each in spellings if _MARKUP.search(each)]
    if isinstance(value, dict | list) and containers_are_text:
        return [json.dumps(value), json.dumps(value, separators=(",", ":")), repr(value)]
    return []


def decoded(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def _canonical(value):
    """Return a value as JSON, in which `true`, `1` and `1.0` differ."""
    return json.dumps(value, sort_keys=True)
