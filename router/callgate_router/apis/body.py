"""Decodes and validates a request's JSON body, with errors that name the field at fault.

Throughout `apis`, a `param` is the path of a field in the body, such as `messages[0].content`.
"""

import re
from typing import Any, TypeVar

import msgspec

from callgate_router.core import json_size
from callgate_router.core.errors import RequestError, too_large

MAX_BODY_BYTES = 32 * 2**20
MAX_NESTING = 64
# In a free-form part, a value counts once for each level of its depth, as when it is indented.
MAX_NESTED_SIZE = 2_000_000
MAX_MESSAGES = 10_000
MAX_TOOLS = 1024

T = TypeVar("T")

# msgspec gives the path of an invalid value only in the text of its error.
_VALIDATION_MESSAGE = re.compile(
    r"(?P<problem>.*?)(?: - at (?:`key` in )?`\$(?P<path>[^`]*)`)?", re.DOTALL
)
_MISSING_FIELD = re.compile(r"Object missing required field `(?P<field>\w+)`")
_MAX_PROBLEM_LENGTH = 300  # msgspec may quote the client's value, which can be long.


def decode(body: bytes, kind: type[T], whole: str = "body") -> T:
    """Decode `body` as the type `kind`, ignoring unknown fields, or raise `RequestError`.

    `whole` is what error messages call the JSON document, such as "line" in a batch file.
    """
    check_value_count(body, f"The {whole}")
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        raise _as_request_error(error, subject=whole) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RequestError(f"The {whole} is not valid JSON: {error}.") from None
    except RecursionError:
        raise RequestError(f"The {whole} is nested too deeply.") from None


def check_value_count(json_text: bytes, subject: str, param: str | None = None) -> None:
    """Refuse JSON that would take too long to decode. The error begins with `subject`."""
    if json_size.has_too_many_values(json_text):
        raise too_large(f"{subject} has more than {json_size.LIMITS}.", param, status=413)
    if json_size.has_too_much_non_ascii(json_text):
        limit = f"{json_size.MAX_NON_ASCII_BYTES} bytes of strings that are not pure ASCII"
        raise too_large(f"{subject} has more than {limit}.", param, status=413)


def convert(value: Any, target: type[T], param: str) -> T:
    """Validate the part of a decoded body that is at `param`, and return it as the type `target`.

    A part is first decoded as plain data if its type depends on another field, or if it is also
    needed exactly as the client wrote it.
    """
    try:
        return msgspec.convert(value, target)
    except msgspec.ValidationError as error:
        raise _as_request_error(error, parent_param=param) from None


def check_nesting(value: object, param: str) -> None:
    """Refuse a free-form part of a body, such as a JSON Schema, if it is too deep or too large."""
    level: list[Any] = [value]
    size = 0
    for depth in range(1, MAX_NESTING + 2):
        next_level: list[Any] = []
        for node in level:
            if type(node) is dict:
                next_level += node.values()
            elif type(node) is list:
                next_level += node
        if not next_level:
            return
        size += depth * len(next_level)
        if size > MAX_NESTED_SIZE:
            raise too_large(f"`{param}` has too many values for how deeply they are nested.", param)
        level = next_level
    raise RequestError(f"`{param}` is nested more than {MAX_NESTING} levels deep.", param)


def missing_parameter(param: str) -> RequestError:
    return RequestError(f"`{param}` is required.", param, code="missing_required_parameter")


def _as_request_error(
    error: msgspec.ValidationError, parent_param: str = "", subject: str = "body"
) -> RequestError:
    """Reword msgspec's error. `subject` is what the message blames if no one field is at fault."""
    parts = _VALIDATION_MESSAGE.fullmatch(str(error))
    assert parts
    problem = parts["problem"]
    path = parent_param + (parts["path"] or "").removesuffix("[...]")
    if missing := _MISSING_FIELD.fullmatch(problem):
        return missing_parameter(f"{path}.{missing['field']}".lstrip("."))
    param = path.lstrip(".")
    culprit = f"`{param}`" if param else subject
    return RequestError(f"Invalid {culprit}: {problem[:_MAX_PROBLEM_LENGTH]}.", param or None)
