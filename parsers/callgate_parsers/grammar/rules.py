"""A client's JSON Schema, reduced to the rules that decoding can enforce."""

import re
from collections.abc import Mapping
from typing import Any

from callgate_parsers.grammar import elements
from callgate_parsers.grammar.strings import FORMATS
from callgate_parsers.values.schema import ANY_KIND, declared_kinds, follow, kind_of

Rule = Mapping[str, Any]
"""`{}`, or a lone `$ref` or `anyOf`, or one `type` with its own keywords."""

MAX_DEPTH = 16
MAX_NODES = 20_000

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_KEYWORDS = {
    "string": ("pattern", "format", "minLength", "maxLength"),
    "integer": _BOUNDS,
    "number": _BOUNDS,
    "array": ("minItems", "maxItems"),
}
# Each with the values that ask for nothing.
_UNENFORCEABLE: dict[str, tuple[object, ...]] = {
    "contains": (), "dependencies": ({},), "dependentRequired": ({},), "dependentSchemas": ({},), "if": (),
    "maxProperties": (), "minProperties": (0,), "multipleOf": (), "not": (), "patternProperties": ({},),
    "propertyNames": ({}, True, {"type": "string"}), "uniqueItems": (False,),
}  # fmt: skip
_NOTES = {"title", "description", "default", "examples", "$comment", "$schema", "$id", "$defs", "definitions"}
_BEYOND_REGULAR = re.compile(r"\(\?<?[=!]|\\[1-9bBpPk]")


class SchemaError(ValueError):
    """The schema cannot be enforced."""


class Rules:
    """With `strict`, a keyword that decoding cannot enforce is an error. Without, it is left out."""

    def __init__(self, schema: Any, strict: bool) -> None:
        self.definitions: dict[str, Rule] = {}
        self._schema = schema
        self._strict = strict
        self._names: dict[str, str] = {}
        self._spent = 0
        self.root = self._reduce(schema, 0)

    def json(self, rule: Rule) -> elements.Element:
        """The rule's values, written in JSON."""
        self.spend()
        return elements.json_value(self.schema(rule))

    def schema(self, rule: Rule) -> Rule:
        """The rule as a JSON Schema that stands alone."""
        return {**rule, "$defs": self.definitions} if _refers(rule) else rule

    def branches(self, rule: Rule) -> list[Rule]:
        """The alternatives of a rule, each with one `type`."""
        found: list[Rule] = []
        waiting, seen = [rule], set()
        while waiting:
            self.spend()
            rule = waiting.pop()
            if "$ref" in rule and rule["$ref"] not in seen:
                seen.add(rule["$ref"])
                waiting.append(self.definitions[rule["$ref"].rpartition("/")[2]])
            waiting += reversed(rule.get("anyOf", ()))
            if "type" in rule:
                found.append(rule)
            elif not rule:
                found += [{"type": kind} for kind in sorted(ANY_KIND - {"integer"})]
        if not found:
            raise SchemaError("its references go in a circle")
        return found

    def spend(self) -> None:
        """References can make a small schema stand for a huge grammar."""
        self._spent += 1
        if self._spent > MAX_NODES:
            raise SchemaError(f"it expands to more than {MAX_NODES} parts")

    def _give_up(self, what: str) -> None:
        if self._strict:
            raise SchemaError(f"decoding cannot enforce {what}")

    def _reduce(self, node: Any, depth: int) -> Rule:
        self.spend()
        if depth > MAX_DEPTH:
            raise SchemaError(f"it is nested more than {MAX_DEPTH} levels deep")
        if node is False:
            raise SchemaError("no value can fit it")
        node = {key: value for key, value in node.items() if key not in _NOTES} if isinstance(node, dict) else {}
        if node.keys() == {"$ref"}:
            return {"$ref": f"#/$defs/{self._define(node['$ref'])}"}
        if "$ref" in node:
            return self._reduce(self._merge(self._target(node.pop("$ref")), node), depth + 1)
        if "allOf" in node:
            for part in node.pop("allOf"):
                node = self._merge(node, part) if node else part
            return self._reduce(node, depth + 1)
        for key, harmless in _UNENFORCEABLE.items():
            if key in node and node[key] not in harmless:
                self._give_up(f"`{key}`")
        if options := node.pop("anyOf", None) or node.pop("oneOf", None):
            return _any_of([self._reduce(self._merge(node, option), depth + 1) for option in options])
        kinds = declared_kinds(node) or [kind for kind, keys in _KEYWORDS.items() if node.keys() & set(keys)][-1:]
        kinds += ["null"] if kinds and node.get("nullable") else []
        rules = [self._typed(node, kind, depth) for kind in dict.fromkeys(kinds)]
        return _any_of([rule for rule in rules if rule.get("enum") != []]) if rules else {}

    def _target(self, reference: str) -> Any:
        target = follow(self._schema, reference)
        if not isinstance(target, dict | bool):
            raise SchemaError(f"the `$ref` {reference[:100]!r} points to nothing within it")
        return target

    def _define(self, reference: str) -> str:
        if reference not in self._names:
            name = self._names[reference] = f"d{len(self._names)}"
            self.definitions[name] = self._reduce(self._target(reference), 0)
        return self._names[reference]

    def _merge(self, first: Any, second: Any) -> Any:
        """One schema that asks for what both do."""
        if not first or first is True or not isinstance(second, dict):
            return second if second is not True else first
        if "$ref" in second:
            self.spend()
            return self._merge(
                first | {key: second[key] for key in second.keys() - {"$ref"}}, self._target(second["$ref"])
            )
        merged = first | second
        for key in (first.keys() & second.keys()) - _NOTES:
            one, other = first[key], second[key]
            if key == "required":
                merged[key] = [*one, *other]
            elif key == "properties":
                merged[key] = one | other | {name: {"allOf": [one[name], other[name]]} for name in one.keys() & other}
            elif one != other and not (key == "type" and isinstance(one, list) and other in one):
                self._give_up(f"two values of `{key}` at once")
        return merged

    def _typed(self, node: dict[str, Any], kind: str, depth: int) -> Rule:
        if "const" in node or "enum" in node:
            values = [node["const"]] if "const" in node else node["enum"]
            fitting = ("integer", "number") if kind == "number" else (kind,)
            return {"type": kind, "enum": [value for value in values if kind_of(value) in fitting]}
        rule = {"type": kind} | {key: node[key] for key in _KEYWORDS.get(kind, ()) if key in node}
        if kind == "string":
            self._limit_string(rule)
        elif kind == "array":
            if prefix := node.get("prefixItems") or (node["items"] if isinstance(node.get("items"), list) else None):
                rule["prefixItems"] = [self._reduce(each, depth + 1) for each in prefix]
                return {"minItems": len(prefix), **rule, "items": False}
            rule["items"] = self._reduce(node.get("items"), depth + 1)
        elif kind == "object":
            rule |= self._members(node, depth)
        return rule

    def _limit_string(self, rule: dict[str, Any]) -> None:
        if rule.get("format") not in FORMATS or "pattern" in rule:
            rule.pop("format", None)  # A format is only a note, so one that is not known asks for nothing.
        if _BEYOND_REGULAR.search(rule.get("pattern", "")):
            self._give_up("a `pattern` with lookaround, back references, word boundaries or Unicode properties")
            del rule["pattern"]
        if rule.keys() & {"minLength", "maxLength"}:
            rule.pop("format", None)
            if "pattern" in rule:
                self._give_up("`pattern` together with a length")
                del rule["pattern"]

    def _members(self, node: dict[str, Any], depth: int) -> Rule:
        """An object that declares properties gets only those, unless it expressly allows more."""
        required = list(dict.fromkeys(node.get("required", ())))
        declared = {key: each for key, each in node.get("properties", {}).items() if each is not False}
        declared |= {key: node.get("additionalProperties") for key in required if key not in declared}
        others = node.get("additionalProperties", "properties" not in node)
        return {
            "properties": {key: self._reduce(each, depth + 1) for key, each in declared.items()},
            "required": required,
            "additionalProperties": others is not False and (self._reduce(others, depth + 1) or True),
        }


def _any_of(rules: list[Rule]) -> Rule:
    if not rules:
        raise SchemaError("no value can fit it")
    return {"anyOf": rules} if len(rules) > 1 else rules[0]


def _refers(rule: object) -> bool:
    if isinstance(rule, dict):
        return "$ref" in rule or any(map(_refers, rule.values()))
    return isinstance(rule, list) and any(map(_refers, rule))
