"""Every configuration key, with its default."""

import re
from collections import Counter
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from callgate_parsers.presets import LEFT_TO_THE_TEMPLATE
from callgate_parsers.registry import get_format
from callgate_router.config.access import Access
from callgate_router.config.files import FileOrText, TextFile
from callgate_router.config.section import Name, Section, listed, normal_keys
from callgate_router.errors import suggest

EngineName = Literal["vllm", "transformers", "replay"]
_SIZE = re.compile(r"(\d+(?:\.\d+)?)([kKmM]?)")
_UNITS = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}  # As vLLM reads them.


class Replicas(Section):
    min: int = Field(default=1, ge=0)
    max: int = Field(default=1, ge=1)
    target_requests: float | None = Field(default=None, gt=0)  # Running and waiting, for each replica.
    upscale_delay_s: float = Field(default=5, ge=0)
    downscale_delay_s: float = Field(default=300, ge=0)
    surge_percent: int | None = Field(default=None, ge=0, le=100)  # New replicas that start before old ones stop.

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return {"max": keys.get("min") or 1} | keys

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max})")
        return self


ReplicaCount = Annotated[
    Replicas,
    BeforeValidator(
        lambda value: {"min": value, "max": value} if isinstance(value, int | str) else value,
        Annotated[int, Field(ge=1)] | Replicas,
    ),
]


class ModelConfig(Section):
    model: Name
    name: Name
    aliases: Annotated[tuple[Name, ...], listed(Name)] = ()
    revision: str | None = None
    tokenizer: str | None = None
    tokenizer_mode: Literal["auto", "hf", "slow", "mistral"] = "auto"
    trust_remote_code: bool = False
    chat_template: FileOrText | None = None
    default_chat_template_kwargs: dict[str, Any] = Field(default_factory=dict)
    allow_control_tokens: bool = False
    prompt_cache_mb: float = Field(default=128, ge=0)
    tool_parser_plugin: FileOrText | None = None
    tool_call_parser: str | None = None
    reasoning_parser: str | None = None  # Accepted for vLLM's scripts. The template shows how a model reasons.

    engine: EngineName | None = None
    engine_args: dict[str, Any] = Field(default_factory=dict)
    replay: FileOrText | None = None
    replay_step_ms: float = Field(default=20, ge=0)

    replicas: ReplicaCount = Replicas()
    max_running_requests: int = Field(default=256, ge=1)
    max_waiting_requests: int = Field(default=4096, ge=0)
    queue_timeout_s: float = Field(default=300, gt=0)
    stall_timeout_s: float = Field(default=120, gt=0)
    max_retries: int = Field(default=5, ge=0)

    tensor_parallel_size: int = Field(default=1, ge=1)
    pipeline_parallel_size: int = Field(default=1, ge=1)
    gpus_per_worker: float | None = Field(default=None, ge=0, le=1)
    cpus: float = Field(default=0.5, gt=0)
    accelerator_type: str | None = None
    single_node: bool = False
    node_resource: str | None = None

    @classmethod
    def _complete(cls, keys: dict[str, Any]) -> dict[str, Any]:
        if isinstance(keys.get("engine_args"), dict):
            # Some of vLLM's arguments concern the router or the placement too, so they are keys of the model.
            arguments = keys["engine_args"] = normal_keys(keys["engine_args"])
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

    @field_validator("chat_template")
    @classmethod
    def _not_json(cls, file: TextFile) -> TextFile:
        """A tokenizer's own files would render, with all their escapes."""
        if file.name.endswith(".json"):
            raise ValueError(f"{file.name} is JSON, not a template: give its folder as the model or the tokenizer")
        return file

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


def _store_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("redis", "rediss", "valkey", "valkeys", "unix") or not (
        parts.port or parts.hostname or parts.path
    ):
        raise ValueError("must be a URL such as redis://valkey:6379/0")
    return url


class Listen(Section):
    host: str = "0.0.0.0"
    port: int = Field(default=8000, ge=1, le=65535)
    linger_s: int = Field(default=0, ge=0)  # How long a router that is to stop still takes requests.


class RouterConfig(Section):
    listen: Listen | None = None  # None: behind Serve's proxy.
    node_resource: str | None = None
    replicas: ReplicaCount = Replicas()
    cpus: float = Field(default=0.5, gt=0)
    max_requests_per_tenant: int = Field(default=1024, ge=1)

    @model_validator(mode="after")
    def _always_running(self) -> Self:
        if self.replicas.min < 1:
            raise ValueError("at least one router must run")
        return self


class StoredResponses(Section):
    ttl_s: float = Field(default=86_400, gt=0, le=10**9)
    mb_per_tenant: float = Field(default=256, ge=0, le=10**9)


class Config(Access):
    models: tuple[ModelConfig, ...]
    router: RouterConfig = RouterConfig()
    tenants_file: str | None = None
    store: Annotated[str, AfterValidator(_store_url)] | None = Field(default=None, repr=False)
    stored_responses: StoredResponses = StoredResponses()
    usage_log: str | None = None
    json_log: str | None = None
    otlp_endpoint: str | None = Field(default=None, pattern="^https?://")
    metrics_port: int = Field(default=9400, ge=1, le=65000)
    engines_metrics_port: int | None = Field(default=None, ge=1, le=65535)
    drain_timeout_s: float = Field(default=600, ge=0)

    @model_validator(mode="after")
    def _tenants_have_known_models(self) -> Self:
        self.check_models([name for model in self.models for name in model.names])
        return self

    @field_validator("models")
    @classmethod
    def _distinct_names(cls, models: tuple[ModelConfig, ...]) -> tuple[ModelConfig, ...]:
        if not models:
            raise ValueError("name at least one model")
        [(name, count)] = Counter(name for model in models for name in model.names).most_common(1)
        if count > 1:
            raise ValueError(f"the name {name!r} is used more than once")
        return models
