"""Values inside a string, for templates that put quotes around every value: `days="3"`, `stops="['Oslo']"`."""

from contextlib import suppress

from callgate_parsers.grammar.elements import Element, either, regex, separated, sequence
from callgate_parsers.grammar.literals import DEEPEST, listed_values, members
from callgate_parsers.grammar.rules import Rule, Rules

_STRING = regex(r"""'[^'"\\\n<]*'""")


class _NeedsEscapes(Exception):
    """Such a value is left to the unquoted notation, which is always allowed too."""


def quoted_values(rule: Rule, rules: Rules, quote: str) -> list[Element]:
    branches = rules.branches(rule)
    if all(branch["type"] != "string" for branch in branches):  # Otherwise quotes mean a string.
        with suppress(_NeedsEscapes):
            return [sequence(quote, _value(rule, rules, 0), quote)]
    return []


def _value(rule: Rule, rules: Rules, depth: int) -> Element:
    return either(*(_typed(branch, rules, depth) for branch in rules.branches(rule)))


def _typed(rule: Rule, rules: Rules, depth: int) -> Element:
    def member(key: str | None, rule: Rule) -> Element:
        return sequence(_STRING if key is None else _plain(key), ": ", _value(rule, rules, depth + 1))

    if values := listed_values(rule):
        return either(*map(_plain, values))
    if rule["type"] in ("integer", "number"):
        return rules.json(rule)
    if rule == {"type": "string"}:
        return _STRING
    if depth < DEEPEST and rule.get("properties"):
        return sequence("{", members(rule, rules, member, ", ", sort=False), "}")
    if depth < DEEPEST and rule.get("items"):
        item = _value(rule["items"], rules, depth + 1)
        return sequence("[", separated(item, ", ", rule.get("minItems", 0), rule.get("maxItems")), "]")
    raise _NeedsEscapes


def _plain(value: object) -> str:
    if set(written := repr(value)) & set('"\\<'):
        raise _NeedsEscapes
    return written
