"""What every part of the configuration has in common."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from callgate_router.errors import suggest

Name = Annotated[str, Field(min_length=1)]


def listed(item: Any) -> BeforeValidator:
    """One text stands for a list of it."""
    return BeforeValidator(lambda value: [value] if isinstance(value, str) else value, item | list[item])


def normal_keys(mapping: dict[Any, Any]) -> dict[str, Any]:
    """Dashes and underscores are the same, and a key with no value is an absent key."""
    normal = {str(key).lstrip("-").replace("-", "_"): value for key, value in mapping.items()}
    if len(normal) < len(mapping):
        raise ValueError("a key is given twice, once with dashes and once with underscores")
    return {key: value for key, value in normal.items() if value is not None}


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        keys = normal_keys(data)
        for key in keys:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}{suggest(key, cls.model_fields)}")
        return cls._complete(keys)

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return keys
