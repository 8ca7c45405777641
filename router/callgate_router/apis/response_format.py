"""Translates `response_format`, and vLLM's `structured_outputs`, to an `OutputConstraint`."""

from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from callgate_router.apis.body import check_nesting, check_value_count, convert, missing_parameter
from callgate_router.core.errors import RequestError, unsupported
from callgate_router.core.request import ConstraintKind, OutputConstraint

MAX_SOURCE_CHARACTERS = 2**20  # Of a pattern or a grammar.
_ANY_OBJECT_SCHEMA = {"type": "object"}
_SourceText = Annotated[str, Meta(min_length=1, max_length=MAX_SOURCE_CHARACTERS)]


class JsonSchemaFormat(Struct):
    """The `response_format.json_schema` field. With no `schema`, any object will do."""

    schema: dict[str, Any] | None = None
    strict: bool | None = None


class ResponseFormat(Struct):
    """The `response_format` field. The type "structural_tag" is vLLM's addition."""

    type: Literal["text", "json_object", "json_schema", "structural_tag"]
    json_schema: JsonSchemaFormat | None = None


class StructuredOutputs(Struct):
    """vLLM's `structured_outputs` field. A request may set only one constraint in it."""

    json: dict[str, Any] | str | None = None
    json_object: bool | None = None
    regex: _SourceText | None = None
    choice: Annotated[list[str], Meta(min_length=1)] | None = None
    grammar: _SourceText | None = None
    structural_tag: dict[str, Any] | str | None = None

    # These are not supported. They are declared so that they can be refused, not ignored.
    disable_any_whitespace: Any = None
    whitespace_pattern: Any = None


def only_constraint(constraints: list[OutputConstraint]) -> OutputConstraint | None:
    """Return the one that a request's fields ask for, if any. More than one is refused."""
    if not constraints:
        return None
    constraint, *others = constraints
    if others:
        message = f"`{constraint.param}` and `{others[0].param}` cannot be combined."
        raise RequestError(message, others[0].param)
    check_nesting(constraint.value, constraint.param)
    return constraint


def from_response_format(response_format: dict[str, Any] | None) -> list[OutputConstraint]:
    if not response_format:
        return []
    param = "response_format"
    match convert(response_format, ResponseFormat, param):
        case ResponseFormat(type="json_object"):
            return [OutputConstraint("json", _ANY_OBJECT_SCHEMA, param)]
        case ResponseFormat(type="json_schema", json_schema=JsonSchemaFormat(schema, strict)):
            if schema is None:
                schema = _ANY_OBJECT_SCHEMA
            return [OutputConstraint(kind="json", value=schema, param=param, strict=bool(strict))]
        case ResponseFormat(type="json_schema"):
            raise missing_parameter(f"{param}.json_schema")
        case ResponseFormat(type="structural_tag"):
            return [OutputConstraint("structural_tag", response_format, param)]
    return []


def from_structured_outputs(fields: StructuredOutputs | None) -> list[OutputConstraint]:
    if not fields:
        return []
    for name in ("disable_any_whitespace", "whitespace_pattern"):
        if getattr(fields, name):
            raise unsupported(f"structured_outputs.{name}")
    constraints = []
    if fields.json_object:
        param = "structured_outputs.json_object"
        constraints.append(OutputConstraint("json", _ANY_OBJECT_SCHEMA, param))
    # Each of these fields has the name of a kind of constraint.
    for kind in get_args(ConstraintKind):
        if (value := getattr(fields, kind)) is not None:
            constraints.append(constraint_of_kind(kind, value, f"structured_outputs.{kind}"))
    return constraints


def constraint_of_kind(kind: ConstraintKind, value: Any, param: str) -> OutputConstraint:
    """A schema or a structural tag may be given as JSON text."""
    if isinstance(value, str) and kind in ("json", "structural_tag"):
        value = _decode_object(value, param)
    return OutputConstraint(kind, value, param)


def _decode_object(text: str, param: str) -> dict[str, Any]:
    check_value_count(text.encode(), f"`{param}`", param)
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise RequestError(f"`{param}` is not a JSON object: {error}.", param) from None
