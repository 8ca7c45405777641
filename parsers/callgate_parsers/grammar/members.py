"""The grammar of an object's members or an array's items, in any notation.

The caller says how one member is written. This module decides which members may appear, in what
order, and where the separators go.
"""

from collections.abc import Callable

from callgate_parsers.grammar.elements import Element, either, optional, separated, sequence
from callgate_parsers.grammar.rules import Rule, Rules

MemberGrammar = Callable[[str | None, Rule], Element]
"""Takes a key and its value's rule, and returns the grammar of both. None stands for any key."""


def object_members(
    rule: Rule, rules: Rules, member: MemberGrammar, *, separator: str, sort_keys: bool
) -> Element:
    """Return the grammar of an object's members, without its brackets.

    Members come in the schema's order, or sorted. A fixed order keeps the grammar small.
    Undeclared members are allowed only if the schema declares none.
    """
    options = [
        _branch_members(branch, member, separator=separator, sort_keys=sort_keys)
        for branch in rules.branches(rule)
        if branch["type"] == "object"
    ]
    return either(*options)


def array_items(rule: Rule, item: Element, separator: str) -> Element:
    """Return the grammar of as many items as the array's rule allows, without its brackets."""
    return separated(item, separator, least=rule.get("minItems", 0), most=rule.get("maxItems"))


def _branch_members(
    rule: Rule, member: MemberGrammar, *, separator: str, sort_keys: bool
) -> Element:
    properties = rule.get("properties", {})
    if not properties:
        return _undeclared_members(rule, member, separator)
    keys = sorted(properties, key=str.lower) if sort_keys else list(properties)
    members = [member(key, properties[key]) for key in keys]
    is_required = [key in rule["required"] for key in keys]
    if not any(is_required):
        return optional(_one_or_more_of(members, separator))

    # The first required member is always there. So each member before it has a separator behind
    # it, and each member after it has one in front.
    first_required = is_required.index(True)
    parts = []
    for index, element in enumerate(members):
        if index < first_required:
            parts.append(optional(element, separator))
        elif index == first_required:
            parts.append(element)
        elif is_required[index]:
            parts.append(sequence(separator, element))
        else:
            parts.append(optional(separator, element))
    return sequence(*parts)


def _undeclared_members(rule: Rule, member: MemberGrammar, separator: str) -> Element:
    additional = rule.get("additionalProperties", True)
    if not additional:
        return sequence()
    value_rule = {} if additional is True else additional
    return separated(member(None, value_rule), separator)


def _one_or_more_of(members: list[Element], separator: str) -> Element:
    """Return the grammar of one or more of the members, in their order.

    Whichever member comes first has no separator before it. An alternative for each possible first
    member would make the grammar's size quadratic. Halving the list keeps it nearly linear.
    """
    if len(members) == 1:
        return members[0]
    middle = len(members) // 2
    first_half = members[:middle]
    second_half = members[middle:]
    begins_in_first_half = sequence(
        _one_or_more_of(first_half, separator),
        *(optional(separator, member) for member in second_half),
    )
    return either(begins_in_first_half, _one_or_more_of(second_half, separator))
