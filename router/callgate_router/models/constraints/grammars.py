"""Building the grammar with which an engine enforces what a request demands of its reply."""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from callgate_parsers.formats.format import Format
from callgate_parsers.formats.reply_grammar import Demand, reply_grammar
from callgate_parsers.grammar import elements
from callgate_parsers.grammar.elements import Element
from callgate_parsers.grammar.rules import ImpracticalSchema, Rules
from callgate_router.core.request import OutputConstraint
from callgate_router.models.constraints.demands import DeclaredSchema, Demands
from callgate_router.models.constraints.schemas import answer_rules, schema_errors_named, tool_rules
from callgate_router.models.constraints.structural_tags import patterns_in, tag_element

MAX_GRAMMAR_BYTES = 4 * 2**20


class ReplyShape(Struct, frozen=True):
    """How a chat reply is written: its format, and the tail of the prompt that it follows."""

    format: Format
    prompt_tail: str


class PatternProbe(Struct, frozen=True):
    """One of a client's patterns, as a grammar of its own.

    Patterns are what makes a grammar costly. Each is tried alone, because a trial of the whole
    grammar may never get as far as the pattern.
    """

    pattern: str
    tag: str
    param: str
    strict: bool


class BuiltGrammar(Struct, frozen=True):
    """A structural tag that no engine has tried yet."""

    tag: str
    probes: list[PatternProbe]


def build_grammar(demands: Demands, shape: ReplyShape | None) -> BuiltGrammar | str:
    """Return the grammar, or why it is impractical. A plain completion has no `shape`.

    Raises `RequestError` for a schema that is invalid.
    """
    try:
        return _build(demands, shape)
    except ImpracticalSchema as problem:
        return str(problem)


def _build(demands: Demands, shape: ReplyShape | None) -> BuiltGrammar:
    rules_by_tool = tool_rules(demands)
    enforced = [(demands.tools[name], rules) for name, rules in rules_by_tool.items()]
    constraint = demands.constraint
    answer = None
    if constraint:
        with schema_errors_named(constraint.param):
            if schema := demands.answer_schema:
                rules = answer_rules(schema, demands.relaxations)
                enforced.append((schema, rules))
                answer = rules.json(rules.root)
            else:
                answer = _text_element(constraint)

    is_whole_reply = constraint and constraint.kind == "structural_tag"
    if shape and not (is_whole_reply and demands.calls != "required"):
        demand = Demand(rules_by_tool, demands.calls, demands.parallel_calls, answer=answer)
        with schema_errors_named("tools"):
            tag = _tag(reply_grammar(shape.format, demand, shape.prompt_tail))
    else:
        assert answer
        tag = _tag(answer)
    if len(tag) > MAX_GRAMMAR_BYTES:
        raise ImpracticalSchema(f"its grammar would be larger than {MAX_GRAMMAR_BYTES} bytes")

    probes = [probe for schema, rules in enforced for probe in _probes(schema, rules, tag)]
    if constraint and constraint.kind != "json":
        probes += [
            PatternProbe(pattern, _tag(element), constraint.param, strict=True)
            for pattern, element in patterns_in(answer)
        ]
    return BuiltGrammar(tag, probes)


def _text_element(constraint: OutputConstraint) -> Element:
    """Return the element of a constraint other than a JSON Schema."""
    match constraint.kind:
        case "regex":
            re.compile(constraint.value)  # Raises if the pattern is not valid.
            return elements.regex(constraint.value)
        case "choice":
            return elements.either(*constraint.value)
        case "grammar":
            return elements.ebnf(constraint.value)
    return tag_element(constraint.value)


def _probes(schema: DeclaredSchema, rules: Rules, tag: str) -> Iterator[PatternProbe]:
    """Yield the schema's patterns in the form that `tag` has them: bare, or in a JSON string."""
    for pattern in sorted(rules.patterns):
        element = elements.regex(pattern)
        if msgspec.json.encode(element).decode() not in tag:
            element = elements.json_value({"type": "string", "pattern": pattern})
        yield PatternProbe(pattern, _tag(element), schema.param, strict=schema.strict)


def _tag(element: Element) -> str:
    return msgspec.json.encode({"type": "structural_tag", "format": element}).decode()
