"""Decoding a JSON body, with errors that name the field."""

import re
from typing import Any, TypeVar

import msgspec

from callgate_router.errors import RequestError

MAX_BODY_BYTES = 32 * 2**20
MAX_PUNCTUATION = 2_000_000  # Decoding holds up every stream, for a time that grows with the number of values.
MAX_NESTING = 64
MAX_MESSAGES = 10_000
MAX_TOOLS = 1024
T = TypeVar("T")
_PLACE = re.compile(r"(?P<problem>.*?)(?: - at (?:`key` in )?`\$(?P<path>[^`]*)`)?", re.DOTALL)
_MISSING = re.compile(r"Object missing required field `(\w+)`")


def decode(body: bytes, kind: type[T], whole: str = "body") -> T:
    """Unknown fields are ignored."""
    if len(body) > MAX_PUNCTUATION and sum(map(body.count, b",[{")) > MAX_PUNCTUATION:
        message = f"The {whole} has more than {MAX_PUNCTUATION} commas and opening brackets."
        raise RequestError(message, status=413, code="request_too_large")
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        raise _invalid(error, "", whole) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RequestError(f"The {whole} is not valid JSON: {error}.") from None
    except RecursionError:
        raise RequestError(f"The {whole} is nested too deeply.") from None


def convert(value: Any, kind: type[T], param: str) -> T:
    """Check a part of a body that is also needed as the client wrote it."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise _invalid(error, param) from None


def check_nesting(value: object, param: str) -> None:
    """For the parts of a body that have no fixed shape."""
    level: list[Any] = [value]
    for _ in range(MAX_NESTING + 1):
        containers = (each.values() if type(each) is dict else each for each in level if type(each) in (dict, list))
        if not (level := [inner for each in containers for inner in each]):
            return
    raise RequestError(f"`{param}` is nested more than {MAX_NESTING} levels deep.", param)


def _invalid(error: msgspec.ValidationError, within: str, whole: str = "body") -> RequestError:
    place = _PLACE.fullmatch(str(error))
    assert place
    param = within + (place["path"] or "").removesuffix("[...]")
    if missing := _MISSING.fullmatch(place["problem"]):
        param = f"{param}.{missing[1]}".lstrip(".")
        return RequestError(f"`{param}` is required.", param, code="missing_required_parameter")
    param = param.lstrip(".")
    return RequestError(f"Invalid {f'`{param}`' if param else whole}: {place['problem'][:300]}.", param or None)
