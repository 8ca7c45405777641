"""A client's JSON Schema, reduced to the rules that constrained decoding can enforce.

JSON Schema has many ways to say one thing, and some keywords that no grammar can enforce. The
schema is rewritten once into *rules*, so that the code that builds grammars meets few cases. A rule
is itself a JSON Schema, in one of four forms:

    {}                          Any value.
    {"$ref": "#/$defs/d0"}      One of the definitions, which is how a schema can be recursive.
    {"anyOf": [rule, ...]}      Alternatives. `oneOf` and lists of types become this too.
    {"type": "string", ...}     One type, with either `enum` or that type's own keywords.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from callgate_parsers.core.schema import ALL_TYPES, declared_types, json_type_of, resolve_reference
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.strings import STRING_FORMATS

Rule = Mapping[str, Any]

MAX_DEPTH = 16
MAX_NODES = 20_000

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_SIZES = ("minLength", "maxLength", "minItems", "maxItems")
# The keywords that a rule of each type takes over from the schema.
_KEYWORDS_OF_TYPE = {
    "string": ("pattern", "format", "minLength", "maxLength"),
    "integer": _BOUNDS,
    "number": _BOUNDS,
    "array": ("minItems", "maxItems"),
}
# The keywords that cannot be enforced, each with the values for which it restricts nothing.
_UNENFORCEABLE: dict[str, tuple[object, ...]] = {
    "contains": (),
    "dependencies": ({},),
    "dependentRequired": ({},),
    "dependentSchemas": ({},),
    "if": (),
    "maxProperties": (),
    "minProperties": (0,),
    "multipleOf": (),
    "not": (),
    "patternProperties": ({},),
    "propertyNames": ({}, True, {"type": "string"}),
    "uniqueItems": (False,),
}
# The keywords that say nothing about which values fit.
_ANNOTATIONS = {
    "title",
    "description",
    "default",
    "examples",
    "$comment",
    "$schema",
    "$id",
    "$defs",
    "definitions",
}
# Lookaround, back references, word boundaries and Unicode properties, unless they are escaped.
_UNSUPPORTED_REGEX_SYNTAX = re.compile(r"(?<!\\)(?:\\\\)*(?:\(\?<?[=!]|\\[1-9bBpPk])")


class SchemaError(ValueError):
    """The schema cannot be enforced."""


class ImpracticalSchema(SchemaError):
    """The schema is valid, but it is too large to enforce, or no value can fit it."""


@dataclass(frozen=True)
class Relaxation:
    """The keywords to leave out of a schema's rules, because they cost too much to enforce."""

    patterns: tuple[str, ...] = ()
    sizes: bool = False  # The limits on the lengths of strings and arrays.


NO_RELAXATION = Relaxation()


class Rules:
    """The rules of one schema: the `root` rule, and the `definitions` that rules refer to.

    With `strict`, a keyword that cannot be enforced raises `SchemaError`. Without it, the keyword
    is left out.

    References can make a small schema stand for a huge grammar. So each node that is visited, in
    reducing the schema or later in building a grammar, counts towards `MAX_NODES`, and `json` and
    `branches` can raise `SchemaError` too.
    """

    def __init__(self, schema: Any, strict: bool, relaxation: Relaxation = NO_RELAXATION) -> None:
        self.definitions: dict[str, Rule] = {}
        self.patterns: set[str] = set()  # The client's patterns that the rules enforce.
        self._relaxation = relaxation
        self._schema = schema
        self._strict = strict
        self._definition_names: dict[str, str] = {}  # By the client's `$ref`.
        self._node_count = 0
        self.root = self._reduce(schema, depth=0)

    def json(self, rule: Rule) -> elements.Element:
        """Return the grammar of the rule's values, written in JSON."""
        self._count_node()
        return elements.json_value(self.schema(rule))

    def schema(self, rule: Rule) -> Rule:
        """Return the rule as a JSON Schema that stands alone."""
        return {**rule, "$defs": self.definitions} if _has_reference(rule) else rule

    def branches(self, rule: Rule) -> list[Rule]:
        """Return the rule's alternatives, each with one `type`. This follows `$ref` and `anyOf`."""
        branches: list[Rule] = []
        pending = [rule]
        followed = set()
        while pending:
            self._count_node()
            rule = pending.pop()
            if "$ref" in rule and rule["$ref"] not in followed:
                followed.add(rule["$ref"])
                name = rule["$ref"].rpartition("/")[2]
                pending.append(self.definitions[name])
            pending += reversed(rule.get("anyOf", ()))
            if "type" in rule:
                branches.append(rule)
            elif not rule:
                # Any value. Integers need no branch, since they are numbers.
                branches += [{"type": json_type} for json_type in sorted(ALL_TYPES - {"integer"})]
        if not branches:
            raise SchemaError("its references go in a circle")
        return branches

    def _count_node(self) -> None:
        self._node_count += 1
        if self._node_count > MAX_NODES:
            raise ImpracticalSchema(f"it expands to more than {MAX_NODES} parts")

    def _refuse_if_strict(self, feature: str) -> None:
        if self._strict:
            raise SchemaError(f"decoding cannot enforce {feature}")

    def _reduce(self, node: Any, depth: int) -> Rule:
        """Return the rule for one node of the client's schema."""
        self._count_node()
        if depth > MAX_DEPTH:
            raise ImpracticalSchema(f"it is nested more than {MAX_DEPTH} levels deep")
        if node is False:
            raise ImpracticalSchema("no value can fit it")
        if not isinstance(node, dict):
            return {}
        # This also makes a copy, from which keywords can be popped.
        node = {key: value for key, value in node.items() if key not in _ANNOTATIONS}

        if node.keys() == {"$ref"}:
            return {"$ref": f"#/$defs/{self._define(node['$ref'])}"}
        if "$ref" in node:
            target = self._target(node.pop("$ref"))
            return self._reduce(self._merge(target, node), depth + 1)
        if "allOf" in node:
            for part in node.pop("allOf"):
                node = self._merge(node, part) if node else part
            return self._reduce(node, depth + 1)

        for keyword, harmless_values in _UNENFORCEABLE.items():
            if keyword in node and node[keyword] not in harmless_values:
                self._refuse_if_strict(f"`{keyword}`")
        if options := node.pop("anyOf", None) or node.pop("oneOf", None):
            # The node's other keywords apply to every option.
            rules = [self._reduce(self._merge(node, option), depth + 1) for option in options]
            return _any_of(rules)

        types = _types_of(node)
        if not types:
            return {}
        rules = [self._rule_of_type(node, json_type, depth) for json_type in types]
        # A type is impossible if none of the `enum` values has it.
        return _any_of([rule for rule in rules if rule.get("enum") != []])

    def _target(self, reference: str) -> Any:
        target = resolve_reference(self._schema, reference)
        if not isinstance(target, dict | bool):
            raise SchemaError(f"the `$ref` {reference[:100]!r} points to nothing within it")
        return target

    def _define(self, reference: str) -> str:
        """Make sure that the target of a `$ref` is among the definitions, and return its name."""
        if reference not in self._definition_names:
            name = f"d{len(self._definition_names)}"
            # The name is recorded first, so that a target that refers to itself finds it.
            self._definition_names[reference] = name
            self.definitions[name] = self._reduce(self._target(reference), depth=0)
        return self._definition_names[reference]

    def _merge(self, first: Any, second: Any) -> Any:
        """Return one schema that asks for what both do. Where they conflict, the second wins."""
        if second is True:
            return first
        if not first or first is True or not isinstance(second, dict):
            return second
        if "$ref" in second:
            self._count_node()
            beside_reference = {key: second[key] for key in second.keys() - {"$ref"}}
            return self._merge(self._merge(first, beside_reference), self._target(second["$ref"]))
        merged = first | second
        for keyword in (first.keys() & second.keys()) - _ANNOTATIONS:
            one = first[keyword]
            other = second[keyword]
            if keyword == "required":
                merged[keyword] = [*one, *other]
            elif keyword == "properties":
                merged[keyword] = one | other
                for key in one.keys() & other:
                    merged[keyword][key] = {"allOf": [one[key], other[key]]}
            elif one != other:
                narrows_type = keyword == "type" and isinstance(one, list) and other in one
                if not narrows_type:
                    self._refuse_if_strict(f"two values of `{keyword}` at once")
        return merged

    def _rule_of_type(self, node: dict[str, Any], json_type: str, depth: int) -> Rule:
        """Return the rule for those of the node's values that have this type."""
        if "const" in node or "enum" in node:
            listed = [node["const"]] if "const" in node else node["enum"]
            fitting_types = ("integer", "number") if json_type == "number" else (json_type,)
            values = [value for value in listed if json_type_of(value) in fitting_types]
            return {"type": json_type, "enum": values}
        keywords = _KEYWORDS_OF_TYPE.get(json_type, ())
        rule = {"type": json_type} | {key: node[key] for key in keywords if key in node}
        if self._relaxation.sizes:
            rule = {key: value for key, value in rule.items() if key not in _SIZES}
        if json_type == "string":
            self._drop_unenforceable_string_keywords(rule)
            if "pattern" in rule:
                self.patterns.add(rule["pattern"])
        elif json_type == "array":
            return self._with_items(rule, node, depth)
        elif json_type == "object":
            return self._with_members(rule, node, depth)
        return rule

    def _drop_unenforceable_string_keywords(self, rule: dict[str, Any]) -> None:
        """Leave at most one of these in the rule: limits on length, a pattern, or a format."""
        if rule.get("pattern") in self._relaxation.patterns:
            del rule["pattern"]
        # In JSON Schema a format is only an annotation, so dropping one is never an error.
        if rule.get("format") not in STRING_FORMATS or "pattern" in rule:
            rule.pop("format", None)
        if _UNSUPPORTED_REGEX_SYNTAX.search(rule.get("pattern", "")):
            self._refuse_if_strict(
                "a `pattern` with lookaround, back references, word boundaries"
                " or Unicode properties"
            )
            del rule["pattern"]
        if "minLength" in rule or "maxLength" in rule:
            rule.pop("format", None)
            if "pattern" in rule:
                self._refuse_if_strict("`pattern` together with a length")
                del rule["pattern"]

    def _with_items(self, rule: Rule, node: dict[str, Any], depth: int) -> Rule:
        """Return an array's rule with its items added. A tuple gets no items beyond its own."""
        items = node.get("items")
        tuple_items = node.get("prefixItems")
        if not tuple_items and isinstance(items, list):
            tuple_items = items  # As older drafts of JSON Schema write a tuple.
        if not tuple_items:
            return {**rule, "items": self._reduce(items, depth + 1)}
        item_rules = [self._reduce(item, depth + 1) for item in tuple_items]
        return {"minItems": len(item_rules), **rule, "prefixItems": item_rules, "items": False}

    def _with_members(self, rule: Rule, node: dict[str, Any], depth: int) -> Rule:
        """Return an object's rule with its members added.

        Unlike in JSON Schema, an object that declares properties gets only those, unless it
        expressly allows more.
        """
        required = list(dict.fromkeys(node.get("required", ())))
        declared = node.get("properties", {})
        allowed = {key: schema for key, schema in declared.items() if schema is not False}
        for key in required:
            allowed.setdefault(key, node.get("additionalProperties"))
        properties = {key: self._reduce(schema, depth + 1) for key, schema in allowed.items()}
        additional = node.get("additionalProperties", "properties" not in node)
        if additional is not False:
            additional = self._reduce(additional, depth + 1) or True
        return {
            **rule,
            "properties": properties,
            "required": required,
            "additionalProperties": additional,
        }


def _types_of(node: dict[str, Any]) -> list[str]:
    """Return the types that the node allows, or [] if it allows any."""
    types = declared_types(node)
    if not types:
        # A keyword such as `maxLength` implies a type. Taking the last makes bounds mean "number".
        implied = [name for name, keywords in _KEYWORDS_OF_TYPE.items() if node.keys() & keywords]
        types = implied[-1:]
    if types and node.get("nullable"):
        types.append("null")
    return list(dict.fromkeys(types))


def _any_of(rules: list[Rule]) -> Rule:
    if not rules:
        raise ImpracticalSchema("no value can fit it")
    return {"anyOf": rules} if len(rules) > 1 else rules[0]


def _has_reference(rule: object) -> bool:
    if isinstance(rule, dict):
        return "$ref" in rule or any(map(_has_reference, rule.values()))
    return isinstance(rule, list) and any(map(_has_reference, rule))
