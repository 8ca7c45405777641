"""Decoding a JSON body, with errors that name the field."""

import re
from typing import Any, TypeVar

import msgspec

from callgate_router.errors import RequestError

MAX_BODY_BYTES = 32 * 2**20
T = TypeVar("T")
_PLACE = re.compile(r"(?P<problem>.*?)(?: - at (?:`key` in )?`\$(?P<path>[^`]*)`)?", re.DOTALL)
_MISSING = re.compile(r"Object missing required field `(\w+)`")


def decode(body: bytes, kind: type[T], whole: str = "body") -> T:
    """Unknown fields are ignored."""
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


def _invalid(error: msgspec.ValidationError, within: str, whole: str = "body") -> RequestError:
    place = _PLACE.fullmatch(str(error))
    assert place
    param = within + (place["path"] or "").removesuffix("[...]")
    if missing := _MISSING.fullmatch(place["problem"]):
        param = f"{param}.{missing[1]}".lstrip(".")
        return RequestError(f"`{param}` is required.", param, code="missing_required_parameter")
    param = param.lstrip(".")
    return RequestError(f"Invalid {f'`{param}`' if param else whole}: {place['problem'][:300]}.", param or None)
