"""Checking what a model wrote against the request's schemas."""

from typing import Any

import msgspec

from callgate_parsers.core.events import Message
from callgate_parsers.grammar.rules import Rules
from callgate_router.models.constraints.demands import DeclaredSchema, Demands, Relaxations
from callgate_router.models.constraints.schemas import (
    SCHEMA_ERRORS,
    answer_rules,
    argument_rules,
    tool_rules,
    validator,
)

_CHECKABLE_KINDS = ("json", "regex", "choice")


def which_fit(schema: Any, json_texts: list[str]) -> list[bool]:
    """Whether each text is JSON that fits the schema.

    If the schema is invalid, all JSON fits, since the model is not to blame for that.
    """
    try:
        is_valid = validator(schema)
    except SCHEMA_ERRORS:
        is_valid = validator({})

    def fits(text: str) -> bool:
        try:
            return is_valid(msgspec.json.decode(text))
        except SCHEMA_ERRORS:
            return False

    return [fits(text) for text in json_texts]


def fits_enforced_part(schema: DeclaredSchema, relaxations: Relaxations, arguments: str) -> bool:
    """Whether a call's arguments fit as much of its tool's schema as the grammar enforces."""
    return _keeps_rules(arguments, argument_rules(schema, relaxations))


def can_check(demands: Demands) -> bool:
    """Whether `meets_demands` applies. Only an engine can check EBNF or a structural tag."""
    return not demands.constraint or demands.constraint.kind in _CHECKABLE_KINDS


def meets_demands(demands: Demands, message: Message, ended: bool) -> bool:
    """Whether the grammar would have allowed the reply so far.

    This is for a reply that went on without its grammar when its replica died. Unless the model has
    `ended` the reply itself, only the calls that it finished are checked.
    """
    rules_by_tool = tool_rules(demands)
    for call in message.calls:
        if call.complete or ended:
            rules = rules_by_tool.get(call.name)
            if rules is None or not _keeps_rules(call.arguments, rules):
                return False
    if message.calls or not ended:
        return True
    return demands.calls != "required" and _is_allowed_answer(demands, message.content)


def _is_allowed_answer(demands: Demands, text: str) -> bool:
    constraint = demands.constraint
    if schema := demands.answer_schema:
        return _keeps_rules(text, answer_rules(schema, demands.relaxations))
    if constraint and constraint.kind == "regex":
        # Unlike `re`, the schema validator bounds its backtracking.
        return validator({"pattern": f"^(?:{constraint.value})$"})(text)
    return not constraint or text in constraint.value


def _keeps_rules(text: str, rules: Rules) -> bool:
    """Whether the text is JSON that fits as much of a schema as a grammar enforces."""
    [fits] = which_fit(rules.schema(rules.root), [text])
    return fits
