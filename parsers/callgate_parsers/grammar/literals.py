"""Values in a notation other than JSON. Numbers, and whatever lies too deep, are JSON, which every reader takes."""

from collections.abc import Callable

from callgate_parsers.grammar.elements import Element, either, optional, separated, sequence
from callgate_parsers.grammar.rules import Rule, Rules
from callgate_parsers.values.json_literals import JSON, JsonLiterals

DEEPEST = 3
_CONSTANTS: dict[str, list[object]] = {"boolean": [True, False], "null": [None]}

Member = Callable[[str | None, Rule], Element]
"""Gives the grammar of a key with its value. None stands for any key."""


def literal(literals: JsonLiterals, rule: Rule, rules: Rules, depth: int = 0) -> Element:
    return either(*(_typed(literals, branch, rules, depth) for branch in rules.branches(rule)))


def listed_values(rule: Rule) -> list[object]:
    return rule.get("enum") or _CONSTANTS.get(rule["type"], [])


def _typed(literals: JsonLiterals, rule: Rule, rules: Rules, depth: int) -> Element:
    kind = rule["type"]
    if values := listed_values(rule):
        spellings = [notation.dump(value) for value in values for notation in (literals, JSON)]
        return either(*dict.fromkeys([*spellings, *(repr(value) for value in values if value is None)]))
    if kind == "string":
        return literals.string_grammar(rule)
    if kind not in ("array", "object") or depth >= DEEPEST or not rule.keys() & {"items", "properties"}:
        return rules.json(rule)

    def member(key: str | None, rule: Rule) -> Element:
        written = literals.key_grammar() if key is None else literals.dump_key(key)
        return sequence(written, literals.colon, literal(literals, rule, rules, depth + 1))

    if kind == "object":
        own = sequence("{", members(rule, rules, member, literals.comma, literals.sorts_keys), "}")
    elif "prefixItems" in rule:
        items = [sequence(literals.comma, literal(literals, each, rules, depth + 1)) for each in rule["prefixItems"]]
        own = sequence("[", literal(literals, rule["prefixItems"][0], rules, depth + 1), *items[1:], "]")
    else:
        item = literal(literals, rule["items"], rules, depth + 1)
        own = sequence("[", separated(item, literals.comma, rule.get("minItems", 0), rule.get("maxItems")), "]")
    return either(own, rules.json(rule)) if depth == 0 else own


def members(rule: Rule, rules: Rules, member: Member, separator: str, sort: bool) -> Element:
    """An object's members in the schema's order, or sorted. Undeclared ones only if none is declared."""
    return either(
        *(_members(each, member, separator, sort) for each in rules.branches(rule) if each["type"] == "object")
    )


def _members(rule: Rule, member: Member, separator: str, sort: bool) -> Element:
    properties, others = rule.get("properties", {}), rule.get("additionalProperties", True)
    if not properties:
        return separated(member(None, {} if others is True else others), separator) if others else sequence()
    keys = sorted(properties, key=str.lower) if sort else list(properties)
    parts = [member(key, properties[key]) for key in keys]
    needed = [key in rule["required"] for key in keys]
    if not any(needed):
        return optional(_some(parts, separator))
    first = needed.index(True)
    later = zip(parts[first + 1 :], needed[first + 1 :], strict=True)
    return sequence(
        *(optional(part, separator) for part in parts[:first]),
        parts[first],
        *((sequence if need else optional)(separator, part) for part, need in later),
    )


def _some(parts: list[Element], separator: str) -> Element:
    """One or more of the parts, in order. Halving keeps the grammar's size near linear."""
    if len(parts) == 1:
        return parts[0]
    early, late = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    begun = sequence(_some(early, separator), *(optional(separator, part) for part in late))
    return either(begun, _some(late, separator))
