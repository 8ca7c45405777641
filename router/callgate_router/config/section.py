"""The base class of the configuration's sections, and the field types that they share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from callgate_router.config.unknown_keys import describe_unknown_key

Name = Annotated[str, Field(min_length=1)]


def one_or_many(item_type: Any) -> BeforeValidator:
    """Return a validator that lets a single string stand for a list that holds only it."""

    def as_list(value: object) -> object:
        return [value] if isinstance(value, str) else value

    return BeforeValidator(as_list, json_schema_input_type=item_type | list[item_type])


Names = Annotated[tuple[Name, ...], one_or_many(Name)]


def normalize_keys(mapping: dict[Any, Any]) -> dict[str, Any]:
    """Respell the keys, and drop those with no value."""
    return {key: value for key, value in respell_keys(mapping).items() if value is not None}


def respell_keys(mapping: dict[Any, Any]) -> dict[str, Any]:
    """Spell every key with underscores and no leading dashes."""
    respelled = {str(key).lstrip("-").replace("-", "_"): value for key, value in mapping.items()}
    if len(respelled) < len(mapping):
        raise ValueError("a key is given twice, once with dashes and once with underscores")
    return respelled


class Section(BaseModel):
    """A mapping in the configuration. It is immutable, and it refuses unknown keys with a hint."""

    # Errors do not quote the input, since it may hold an API key.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        # A key with no value is checked too: YAML reads `{limit: 200,000}` as two keys.
        previous_key = None
        for key, value in respell_keys(data).items():
            if key not in cls.model_fields:
                problem = describe_unknown_key(
                    key=key,
                    has_value=value is not None,
                    previous_key=previous_key,
                    known=cls.model_fields,
                )
                raise ValueError(problem)
            previous_key = key
        return cls._derive_keys(normalize_keys(data))

    @classmethod
    def _derive_keys(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """A hook that lets a subclass fill in keys from other keys, before any is validated."""
        return keys
