"""Compiling a request's JSON Schemas, and the 400 for one that is invalid."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jsonschema_rs

from callgate_parsers.grammar.rules import ImpracticalSchema, Rules, SchemaError
from callgate_router.core.errors import RequestError
from callgate_router.models.constraints.demands import (
    ANY_OBJECT,
    DeclaredSchema,
    Demands,
    Relaxations,
)
from callgate_router.models.constraints.schema_cost import validation_cost

_KEYWORDS_THAT_GIVE_A_TYPE = {"type", "$ref", "anyOf", "oneOf", "allOf"}
_MAX_VALIDATION_COST = 1_000_000
_MAX_ERROR_CHARACTERS = 300
# What the validator, `re` and the grammar's rules raise for a schema that they cannot use.
SCHEMA_ERRORS = (
    ValueError,
    re.error,
    OverflowError,
    RecursionError,
    jsonschema_rs.ReferencingError,
)


def validator(schema: Any) -> Callable[[Any], bool]:
    """Compile a schema, or raise if it is invalid or too costly. No remote reference is fetched."""
    check = jsonschema_rs.validator_for(schema, offline=True).is_valid
    if validation_cost(schema) > _MAX_VALIDATION_COST:
        raise ImpracticalSchema("its parts multiply, so that checking a value would take too long")
    return check


def tool_rules(demands: Demands) -> dict[str, Rules]:
    """Return the grammar rules for the arguments of each tool that may be called, by its name."""
    rules = {}
    for name, schema in demands.tools.items():
        with schema_errors_named(schema.param):
            rules[name] = argument_rules(schema, demands.relaxations)
    return rules


def answer_rules(schema: DeclaredSchema, relaxations: Relaxations) -> Rules:
    """Return the grammar rules for an answer in JSON."""
    value = schema.value
    if schema.param in relaxations.wholly:
        value = ANY_OBJECT if value.get("type") == "object" else {}
    validator(value)  # Raises if the schema is not valid.
    rules = Rules(value, schema.strict, relaxations.of(schema))
    rules.branches(rules.root)  # Raises if it cannot be enforced.
    return rules


@contextmanager
def schema_errors_named(param: str) -> Iterator[None]:
    """Turn a schema's error within the block into a 400 that blames the request's field `param`."""
    try:
        yield
    except ImpracticalSchema:
        raise  # Whether that is an error depends on whether the schema is strict.
    except SCHEMA_ERRORS as error:
        reason = getattr(error, "message", None) or str(error)
        message = f"Invalid schema in `{param}`: {reason[:_MAX_ERROR_CHARACTERS]}."
        raise RequestError(message, param, code="invalid_schema") from None


def argument_rules(schema: DeclaredSchema, relaxations: Relaxations) -> Rules:
    """Return the grammar rules for the arguments of one tool."""
    value = ANY_OBJECT if schema.param in relaxations.wholly else schema.value
    validator(value)  # Raises if the schema is not valid.
    if not value.keys() & _KEYWORDS_THAT_GIVE_A_TYPE:
        value = ANY_OBJECT | value
    rules = Rules(value, schema.strict, relaxations.of(schema))
    if any(branch["type"] != "object" for branch in rules.branches(rules.root)):
        raise SchemaError("a tool's parameters must be an object")
    return rules
