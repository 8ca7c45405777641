"""The grammar of a value in a notation other than JSON, such as Python's.

Every notation's reader also reads JSON, so a grammar can always fall back on xgrammar's own JSON.
It does for numbers, for containers whose contents the schema leaves open, and below `MAX_NESTING`.
That limit also ends the expansion of a recursive schema.
"""

from dataclasses import dataclass
from functools import partial

from callgate_parsers.grammar.elements import Element, either, sequence
from callgate_parsers.grammar.members import array_items, object_members
from callgate_parsers.grammar.rules import Rule, Rules
from callgate_parsers.values.json_literals import JSON, JsonLiterals

MAX_NESTING = 3
_VALUES_OF_TYPE: dict[str, list[object]] = {"boolean": [True, False], "null": [None]}


def listed_values(rule: Rule) -> list[object]:
    """Return all the values of an enum, a boolean or null. For any other rule, return []."""
    return rule.get("enum") or _VALUES_OF_TYPE.get(rule["type"], [])


@dataclass(frozen=True)
class LiteralGrammar:
    """Builds the grammars of one schema's values in one notation."""

    literals: JsonLiterals
    rules: Rules

    def value(self, rule: Rule, depth: int = 0) -> Element:
        """Return the grammar of the values that fit the rule, within `depth` containers."""
        return either(*(self._branch(branch, depth) for branch in self.rules.branches(rule)))

    def _branch(self, rule: Rule, depth: int) -> Element:
        if values := listed_values(rule):
            return self._one_of(values)
        if rule["type"] == "string":
            return self.literals.string_grammar(rule)
        describes_contents = "items" in rule or "properties" in rule
        if not describes_contents or depth >= MAX_NESTING:
            return self.rules.json(rule)
        if rule["type"] == "object":
            container = self._object(rule, depth)
        else:
            container = self._array(rule, depth)
        # Many templates write a whole argument with `tojson`, so the outermost level may be JSON.
        return either(container, self.rules.json(rule)) if depth == 0 else container

    def _one_of(self, values: list[object]) -> Element:
        spellings = []
        for value in values:
            spellings += [self.literals.dump(value), JSON.dump(value)]
        if None in values:
            spellings.append("None")  # Jinja prints it so, whatever the template's notation.
        return either(*dict.fromkeys(spellings))

    def _object(self, rule: Rule, depth: int) -> Element:
        members = object_members(
            rule,
            self.rules,
            member=partial(self._member, depth=depth + 1),
            separator=self.literals.comma,
            sort_keys=self.literals.sorts_keys,
        )
        return sequence("{", members, "}")

    def _member(self, key: str | None, rule: Rule, depth: int) -> Element:
        key_grammar = self.literals.key_grammar() if key is None else self.literals.dump_key(key)
        return sequence(key_grammar, self.literals.colon, self.value(rule, depth))

    def _array(self, rule: Rule, depth: int) -> Element:
        comma = self.literals.comma
        if "prefixItems" in rule:
            first, *later = [self.value(item, depth + 1) for item in rule["prefixItems"]]
            items = sequence(first, *(sequence(comma, item) for item in later))
        else:
            items = array_items(rule, self.value(rule["items"], depth + 1), comma)
        return sequence("[", items, "]")
