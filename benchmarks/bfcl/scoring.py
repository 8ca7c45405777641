"""Judging a reply to one of BFCL's cases: whether its calls are valid, and whether they are right.

"Right" follows the rules of BFCL's own checker, but is not its code, so the figures are not
comparable with the leaderboard's.
"""

import json
import re
from itertools import permutations

import jsonschema_rs

_OPTIONAL = ""  # Among an argument's accepted values, this says that it may be left out.
_IGNORED_IN_STRINGS = re.compile(r"[ ,./\-_*^]")


def outcome(case, choice, call_marker):
    """Judge a choice of Chat Completions as "right", "wrong", "invalid", "cut" or "no call".

    The calls of "right" and "wrong" are valid: each names a declared tool and fits its schema. A
    `call_marker` in the content is a call that the server could not read.
    """
    if choice["finish_reason"] == "length":
        return "cut"
    message = choice["message"]
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    if call_marker in (message["content"] or ""):
        return "invalid"
    if not functions:
        return "no call"
    try:
        calls = [(function["name"], json.loads(function["arguments"])) for function in functions]
    except ValueError:
        return "invalid"
    if choice["finish_reason"] != "tool_calls" or not _are_valid(calls, case.tools):
        return "invalid"
    return "right" if _are_right(calls, case.expected) else "wrong"


def _are_valid(calls, tools):
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    return all(
        name in schemas and jsonschema_rs.is_valid(schemas[name], arguments)
        for name, arguments in calls
    )


def _are_right(calls, expected):
    """Whether the calls are the expected ones, in any order."""
    return len(calls) == len(expected) and any(
        all(map(_is_right, ordered, expected)) for ordered in permutations(calls)
    )


def _is_right(call, expected):
    name, arguments = call
    expected_name, accepted = expected
    return name == expected_name and _matches(arguments, accepted)


def _matches(value, accepted):
    """Whether a value is the accepted one. An accepted object lists the values of each member."""
    if isinstance(accepted, dict):
        return (
            isinstance(value, dict)
            and value.keys() <= accepted.keys()
            and all(_member_matches(value, key, options) for key, options in accepted.items())
        )
    if isinstance(accepted, list):
        is_as_long = isinstance(value, list) and len(value) == len(accepted)
        return is_as_long and all(map(_matches, value, accepted))
    if isinstance(accepted, str):
        return isinstance(value, str) and _normalized(value) == _normalized(accepted)
    return value == accepted


def _member_matches(members, key, options):
    if not isinstance(options, list):
        options = [options]
    if key not in members:
        return _OPTIONAL in options
    return any(_matches(members[key], option) for option in options)


def _normalized(text):
    return _IGNORED_IN_STRINGS.sub("", text).lower().replace("'", '"')
