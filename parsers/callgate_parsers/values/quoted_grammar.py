"""The grammar of a value inside a string: `days="3"` or `stops="['Oslo']"`.

Some templates put quotes around every value, so their models learn to. Inside the quotes, the value
is as Python prints it. This grammar covers only what needs no escapes there. The caller always
allows the unquoted notation as well, and that covers the rest.
"""

from callgate_parsers.grammar.elements import Element, either, regex, sequence
from callgate_parsers.grammar.members import array_items, object_members
from callgate_parsers.grammar.rules import Rule, Rules
from callgate_parsers.values.literal_grammar import MAX_NESTING, listed_values

_INNER_STRING = regex(r"""'[^'"\\\n<]*'""")
# These could end the outer string or begin an escape. Gemma's quote token begins with "<".
_UNSAFE_CHARACTERS = frozenset('"\\<')


class _NotQuotable(Exception):
    """Some value that fits the rule cannot be written inside quotes without escapes."""


def quoted_value(rule: Rule, rules: Rules, quote: str) -> Element | None:
    """Return the grammar of the rule's values between two `quote`s, or None if there is none."""
    if any(branch["type"] == "string" for branch in rules.branches(rule)):
        return None  # The parser would take the quotes to mean a string.
    try:
        return sequence(quote, _value(rule, rules, depth=0), quote)
    except _NotQuotable:
        return None


def _value(rule: Rule, rules: Rules, depth: int) -> Element:
    return either(*(_branch(branch, rules, depth) for branch in rules.branches(rule)))


def _branch(rule: Rule, rules: Rules, depth: int) -> Element:
    def member(key: str | None, value_rule: Rule) -> Element:
        key_grammar = _INNER_STRING if key is None else _safe_repr(key)
        return sequence(key_grammar, ": ", _value(value_rule, rules, depth + 1))

    if values := listed_values(rule):
        return either(*map(_safe_repr, values))
    if rule["type"] in ("integer", "number"):
        return rules.json(rule)
    if rule == {"type": "string"}:
        return _INNER_STRING
    if depth < MAX_NESTING and rule.get("properties"):
        members = object_members(rule, rules, member=member, separator=", ", sort_keys=False)
        return sequence("{", members, "}")
    if depth < MAX_NESTING and rule.get("items"):
        item = _value(rule["items"], rules, depth + 1)
        return sequence("[", array_items(rule, item, ", "), "]")
    raise _NotQuotable


def _safe_repr(value: object) -> str:
    spelling = repr(value)
    if not _UNSAFE_CHARACTERS.isdisjoint(spelling):
        raise _NotQuotable
    return spelling
