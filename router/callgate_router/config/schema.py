"""Every configuration key, with its default."""

import hashlib
import re
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from callgate_parsers.presets import LEFT_TO_THE_TEMPLATE
from callgate_parsers.registry import get_format
from callgate_router.config.files import FileOrText
from callgate_router.errors import suggest

EngineName = Literal["vllm", "transformers", "replay"]
Name = Annotated[str, Field(min_length=1)]
_SIZE = re.compile(r"(\d+(?:\.\d+)?)([kKmM]?)")
_UNITS = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}  # As vLLM reads them.


def digest(key: str) -> str:
    return "sha256:" + hashlib.sha256(key.encode()).hexdigest()


def _hashed(key: str) -> str:
    if not key.startswith("sha256:"):
        return digest(key)
    if not re.fullmatch("sha256:[0-9a-fA-F]{64}", key):
        raise ValueError("a digest is 'sha256:' and 64 hexadecimal digits")
    return key.lower()


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _normal_keys(mapping: dict[Any, Any]) -> dict[str, Any]:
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
        keys = _normal_keys(data)
        for key in keys:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}{suggest(key, cls.model_fields)}")
        return cls._complete(keys)

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return keys


class Replicas(Section):
    min: int = Field(default=1, ge=0)
    max: int = Field(default=1, ge=1)

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return {"max": keys.get("min") or 1} | keys

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max})")
        return self


ReplicaCount = Annotated[
    Replicas, BeforeValidator(lambda value: {"min": value, "max": value} if isinstance(value, int | str) else value)
]


class ModelConfig(Section):
    model: Name
    name: Name
    aliases: Annotated[tuple[Name, ...], BeforeValidator(_listed)] = ()
    revision: str | None = None
    tokenizer: str | None = None
    tokenizer_mode: Literal["auto", "hf", "slow", "mistral"] = "auto"
    trust_remote_code: bool = False
    chat_template: FileOrText | None = None
    default_chat_template_kwargs: dict[str, Any] = {}
    allow_control_tokens: bool = False
    prompt_cache_mb: float = Field(default=128, ge=0)
    tool_parser_plugin: FileOrText | None = None
    tool_call_parser: str | None = None
    reasoning_parser: str | None = None  # Accepted for vLLM's scripts. The template shows how a model reasons.

    engine: EngineName | None = None
    engine_args: dict[str, Any] = {}
    replay: FileOrText | None = None
    replay_step_ms: float = Field(default=20, ge=0)

    replicas: ReplicaCount = Replicas()
    max_running_requests: int = Field(default=256, ge=1)
    max_waiting_requests: int = Field(default=4096, ge=0)
    queue_timeout_s: float = Field(default=300, gt=0)

    tensor_parallel_size: int = Field(default=1, ge=1)
    pipeline_parallel_size: int = Field(default=1, ge=1)
    gpus_per_worker: float | None = Field(default=None, ge=0, le=1)
    cpus: float = Field(default=0.5, gt=0)
    accelerator_type: str | None = None
    single_node: bool = False

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        if isinstance(keys.get("engine_args"), dict):
            # Some of vLLM's arguments concern the router or the placement too, so they are keys of the model.
            arguments = keys["engine_args"] = _normal_keys(keys["engine_args"])
            for key in arguments.keys() & cls.model_fields.keys():
                if keys.setdefault(key, arguments[key]) != arguments.pop(key):
                    raise ValueError(f"{key} is given twice, here and in engine_args")
            if "max_num_seqs" in arguments:
                keys.setdefault("max_running_requests", arguments["max_num_seqs"])
        return {"name": keys["model"]} | keys if "model" in keys else keys

    @field_validator("engine", mode="before")
    @classmethod
    def _known_engine(cls, name: object) -> object:
        known = ("vllm", "transformers", "replay")
        if name not in known:
            raise ValueError(f"unknown engine {name!r}{suggest(str(name), known) or f'; there are {known}'}")
        return name

    @field_validator("tool_call_parser")
    @classmethod
    def _known_parser(cls, name: str, info: ValidationInfo) -> str:
        # A plugin's names are known only once it has run.
        if name not in LEFT_TO_THE_TEMPLATE and info.data.get("tool_parser_plugin", "unreadable") is None:
            get_format(name)
        return name

    @field_validator("engine_args")
    @classmethod
    def _numeric_length(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        length = str(arguments.get("max_model_len", "auto"))
        if length in ("auto", "-1"):
            return arguments
        size = _SIZE.fullmatch(length)
        if not size or (tokens := int(float(size[1]) * _UNITS[size[2]])) < 1:
            raise ValueError(f"max_model_len is {length!r}, not a number of tokens such as 32768 or 32K")
        return arguments | {"max_model_len": tokens}

    @model_validator(mode="after")
    def _replay_has_a_script(self) -> Self:
        if (self.engine == "replay") != (self.replay is not None):
            raise ValueError("the replay engine and a replay file go together: give both or neither")
        return self

    @model_validator(mode="after")
    def _workers_have_whole_gpus(self) -> Self:
        if self.workers > 1 and self.gpus_per_worker not in (None, 0, 1):
            raise ValueError("gpus_per_worker can be a fraction only for a replica with one worker")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.aliases)

    @property
    def workers(self) -> int:
        """How many processes hold a share of one replica's weights."""
        return self.tensor_parallel_size * self.pipeline_parallel_size


class RouterConfig(Section):
    replicas: ReplicaCount = Replicas()
    cpus: float = Field(default=0.5, gt=0)

    @model_validator(mode="after")
    def _always_running(self) -> Self:
        if self.replicas.min < 1:
            raise ValueError("at least one router must run")
        return self


class Config(Section):
    models: tuple[ModelConfig, ...]
    router: RouterConfig = RouterConfig()
    api_keys: Annotated[tuple[Annotated[Name, AfterValidator(_hashed)], ...], BeforeValidator(_listed)] = ()

    @field_validator("models")
    @classmethod
    def _distinct_names(cls, models: tuple[ModelConfig, ...]) -> tuple[ModelConfig, ...]:
        if not models:
            raise ValueError("name at least one model")
        [(name, count)] = Counter(name for model in models for name in model.names).most_common(1)
        if count > 1:
            raise ValueError(f"the name {name!r} is used more than once")
        return models
