"""`response_format`, and vLLM's `structured_outputs`, as the shape that an answer must have."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from callgate_router.apis.body import check_nesting, convert
from callgate_router.errors import RequestError, unsupported
from callgate_router.request import Answer

_ANY_OBJECT = {"type": "object"}
_Text = Annotated[str, Meta(min_length=1, max_length=2**20)]


class JsonSchema(Struct):
    schema: dict[str, Any] | None = None
    strict: bool | None = None


class ResponseFormat(Struct):
    type: Literal["text", "json_object", "json_schema", "structural_tag"]
    json_schema: JsonSchema | None = None


class StructuredOutputs(Struct):
    json: dict[str, Any] | str | None = None
    json_object: bool | None = None
    regex: _Text | None = None
    choice: Annotated[list[str], Meta(min_length=1)] | None = None
    grammar: _Text | None = None
    structural_tag: dict[str, Any] | str | None = None

    disable_any_whitespace: Any = None
    whitespace_pattern: Any = None


def answer_of(response_format: dict[str, Any] | None, structured: StructuredOutputs | None) -> Answer | None:
    answers = [*_from_response_format(response_format), *(_from_structured(structured) if structured else ())]
    if len(answers) > 1:
        raise RequestError(f"`{answers[0].param}` and `{answers[1].param}` cannot be combined.", answers[1].param)
    for answer in answers:
        check_nesting(answer.value, answer.param)
    return answers[0] if answers else None


def _from_response_format(given: dict[str, Any] | None) -> list[Answer]:
    param = "response_format"
    match convert(given or {"type": "text"}, ResponseFormat, param):
        case ResponseFormat("json_object"):
            return [Answer("json", _ANY_OBJECT, param)]
        case ResponseFormat("json_schema", JsonSchema(schema, strict)):
            return [Answer("json", _ANY_OBJECT if schema is None else schema, param, bool(strict))]
        case ResponseFormat("json_schema"):
            param += ".json_schema"
            raise RequestError(f"`{param}` is required.", param, code="missing_required_parameter")
        case ResponseFormat("structural_tag"):
            return [Answer("structural_tag", given, param)]
    return []


def _from_structured(given: StructuredOutputs) -> list[Answer]:
    for field in ("disable_any_whitespace", "whitespace_pattern"):
        if getattr(given, field):
            raise unsupported(f"structured_outputs.{field}")
    answers = [Answer("json", _ANY_OBJECT, "structured_outputs.json_object")] if given.json_object else []
    for kind in ("json", "regex", "choice", "grammar", "structural_tag"):
        value, param = getattr(given, kind), f"structured_outputs.{kind}"
        if isinstance(value, str) and kind in ("json", "structural_tag"):
            try:
                value = msgspec.json.decode(value, type=dict[str, Any])
            except (msgspec.DecodeError, RecursionError) as error:
                raise RequestError(f"`{param}` is not a JSON object: {error}.", param) from None
        if value is not None:
            answers.append(Answer(kind, value, param))
    return answers
