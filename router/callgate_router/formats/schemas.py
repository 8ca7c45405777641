"""The schemas of a request: which hold, and what is wrong with one that cannot."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jsonschema_rs

from callgate_parsers.grammar.rules import Rules, SchemaError
from callgate_router.errors import RequestError
from callgate_router.request import Conversation

_ANY_OBJECT = {"type": "object"}

Check = Callable[[Any], bool]


def validator(schema: Any) -> Check:
    """Raises for a schema that is not valid. Nothing that it refers to is fetched."""
    return jsonschema_rs.validator_for(schema, offline=True).is_valid


def strict_checks(conversation: Conversation) -> dict[str, Check]:
    """For each strict tool, whether arguments fit its schema."""
    checks = {}
    for place, tool in enumerate(conversation.tools if conversation.tool_choice != "none" else ()):
        if is_strict(tool):
            with blaming(f"tools[{place}].function.parameters"):
                checks[tool["function"]["name"]] = validator(_parameters(tool))
    return checks


def is_strict(tool: dict[str, Any]) -> bool:
    return bool(tool["function"].get("strict"))


def _parameters(tool: dict[str, Any]) -> Any:
    """A tool that declares no parameters takes none."""
    return tool["function"].get("parameters") or {"type": "object", "properties": {}}


def tool_rules(conversation: Conversation) -> dict[str, Rules]:
    """A forced call keeps as much of its schema as can be enforced. Otherwise only strict tools are held to theirs."""
    rules = {}
    for place, tool in enumerate(conversation.tools):
        name, strict = tool["function"]["name"], is_strict(tool)
        if not conversation.allowed_tools or name in conversation.allowed_tools:
            with blaming(f"tools[{place}].function.parameters"):
                held = strict or conversation.tool_choice == "required"
                rules[name] = _object_rules(_parameters(tool) if held else _ANY_OBJECT, strict)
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
    except (ValueError, re.error, OverflowError, jsonschema_rs.ReferencingError) as error:
        cause = getattr(error, "message", None) or str(error)
        raise RequestError(f"Invalid schema in `{param}`: {cause[:300]}.", param, code="invalid_schema") from None
