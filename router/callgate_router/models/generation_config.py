"""Reading a model's defaults for sampling from the settings of a `generation_config.json`."""

import math
from typing import Annotated, Any

import msgspec

from callgate_router.core.errors import ConfigError

# A larger number could not be sent to an engine.
_Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]

_FLOAT_KEYS = (
    "temperature", "top_p", "min_p", "repetition_penalty", "presence_penalty", "frequency_penalty",
)  # fmt: skip
_INT_KEYS = ("top_k", "max_new_tokens")
_FIELD_NAMES = {"max_new_tokens": "max_tokens"}  # Where `Sampling` has another name for a key.


def sampling_defaults(sources: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return values for the fields of `Sampling`, each with the type of its field.

    `sources` holds settings by where they come from, which errors name. A later source overrides an
    earlier one, and a null removes a default.
    """
    latest = {}
    for source, settings in sources.items():
        for key in (*_FLOAT_KEYS, *_INT_KEYS):
            if key in settings:
                latest[key] = (settings[key], source)
    return {
        _FIELD_NAMES.get(key, key): _number(key, value, source)
        for key, (value, source) in latest.items()
        if value is not None
    }


def _number(key: str, value: Any, source: str) -> float:
    """Convert a value such as `20.0` or `"20"`. An engine cannot decode one of the wrong type."""
    is_int = key in _INT_KEYS
    expected = "a whole number" if is_int else "a number"
    error = ConfigError(f"{key} in {source} must be {expected}, not {value!r}")
    try:
        number: float = msgspec.convert(value, _Int64 if is_int else float, strict=False)
    except msgspec.ValidationError:
        raise error from None
    if not math.isfinite(number):
        raise error
    return number
