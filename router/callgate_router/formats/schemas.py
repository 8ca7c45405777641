"""The schemas of a request: which hold, and what is wrong with one that cannot."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jsonschema_rs

from callgate_parsers.grammar.rules import Rules, SchemaError
from callgate_router.errors import RequestError
from callgate_router.formats.cost import check_cost
from callgate_router.request import Conversation

_ANY_OBJECT = {"type": "object"}
_MOST_STEPS = 1_000_000

Check = Callable[[Any], bool]


def validator(schema: Any) -> Check:
    """Raises for a schema that is not valid. Nothing that it refers to is fetched."""
    check = jsonschema_rs.validator_for(schema, offline=True).is_valid
    if check_cost(schema) > _MOST_STEPS:
        raise SchemaError("its references multiply, so that checking a value would take too long")
    return check


def strict_checks(conversation: Conversation) -> dict[str, Check]:
    """For each strict tool, whether arguments fit its schema."""
    checks = {}
    for place, tool in enumerate(conversation.tools if conversation.tool_choice != "none" else ()):
        if is_strict(tool):
            with blaming(_param(conversation, place)):
                checks[tool["function"]["name"]] = validator(parameters(tool))
    return checks


def _param(conversation: Conversation, place: int) -> str:
    return conversation.schema_params[place] if conversation.schema_params else f"tools[{place}].function.parameters"


def is_strict(tool: dict[str, Any]) -> bool:
    return bool(tool["function"].get("strict"))


def parameters(tool: dict[str, Any]) -> Any:
    """A tool that declares no parameters takes none."""
    return tool["function"].get("parameters") or {"type": "object", "properties": {}}


def tool_rules(conversation: Conversation) -> dict[str, Rules]:
    """A forced call keeps as much of its schema as can be enforced. Otherwise only strict tools are held to theirs."""
    rules = {}
    for place, tool in enumerate(conversation.tools):
        name, strict = tool["function"]["name"], is_strict(tool)
        if not conversation.allowed_tools or name in conversation.allowed_tools:
            with blaming(_param(conversation, place)):
                held = strict or conversation.tool_choice == "required"
                rules[name] = _object_rules(parameters(tool) if held else _ANY_OBJECT, strict)
    return rules


def _object_rules(schema: dict[str, Any], strict: bool) -> Rules:
    validator(schema)
    rules = Rules(
        schema if schema.keys() & {"type", "$ref", "anyOf", "oneOf", "allOf"} else _ANY_OBJECT | schema, strict
    )
    if any(branch["type"] != "object" for branch in rules.branches(rules.root)):
        raise SchemaError("a tool's parameters must be an object")
    return rules


@contextmanager
def blaming(param: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, re.error, OverflowError, RecursionError, jsonschema_rs.ReferencingError) as error:
        cause = getattr(error, "message", None) or str(error)
        raise RequestError(f"Invalid schema in `{param}`: {cause[:300]}.", param, code="invalid_schema") from None
