"""The keys of an entry of `models`, with their defaults."""

import hashlib
import json
import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from callgate_parsers.core.spelling import suggest
from callgate_parsers.formats.presets import LEFT_TO_THE_TEMPLATE
from callgate_parsers.formats.registry import get_format
from callgate_router.config.adapters import AdapterConfig
from callgate_router.config.engine_args import lift_model_keys, parse_max_model_len
from callgate_router.config.files import FileOrText, TemplateFile
from callgate_router.config.price import Price
from callgate_router.config.replicas import EngineReplicaCount, EngineReplicas, Prefill
from callgate_router.config.section import Name, Names, Section, normalize_keys, one_or_many
from callgate_router.config.vllm_flags import filter_engine_args

EngineName = Literal["vllm", "transformers", "replay"]
TokenizerMode = Literal[
    "auto", "hf", "slow", "mistral", "deepseek_v32", "deepseek_v4", "deepseek_v41",
    "alpamayo2_super", "cohere", "glm5_next", "hy_v4", "inkling", "kimi_k3",
]  # fmt: skip
DEFAULT_RUNNING_REQUESTS = 256  # Used where neither the configuration nor vLLM gives a number.

# A change to these keys restarts no engine. Any other key is part of the model's version, and
# so is whether there is a `prefill` at all.
ROUTER_KEYS = (
    "aliases", "chat_template", "default_chat_template_kwargs", "allow_control_tokens",
    "prompt_cache_mb", "tool_parser_plugin", "tool_call_parser", "reasoning_parser", "strict_tools",
    "lower_max_tokens", "max_retries", "replicas", "allowed_media_domains", "adapters", "price",
    "routing", "prefill", "max_session_hold_s", "exact_history",
)  # fmt: skip


def _as_env_text(value: object) -> object:
    """Turn what YAML read as a number or a boolean back into text. vLLM's switches are 1 and 0."""
    if isinstance(value, bool):
        return "1" if value else "0"
    return str(value) if isinstance(value, int) else value


def _normalize_domain(text: str) -> str:
    domain = text.strip().lower()
    if not re.fullmatch(r"[\w.-]+|[0-9a-f]*(:[0-9a-f]*){2,}", domain):
        raise ValueError(
            f"{text!r} is not a host's name, such as images.example.com: "
            "it can have no scheme, port, path or wildcard"
        )
    return domain


_Domains = Annotated[
    tuple[Annotated[str, AfterValidator(_normalize_domain)], ...], one_or_many(str)
]
_EnvName = Annotated[str, Field(pattern="^[A-Za-z_][A-Za-z0-9_]*$")]
_EnvValue = Annotated[str, BeforeValidator(_as_env_text, json_schema_input_type=str | int | bool)]


class ModelConfig(Section):
    """A model to serve: its checkpoint, its prompts and parser, its engine and its replicas."""

    # The checkpoint, and how prompts are written and output is parsed.
    model: Name  # A name on the hub, or a folder.
    name: Name  # What requests call it. If it is left out, it is `model`.
    aliases: Names = ()
    revision: str | None = None
    tokenizer: str | None = None
    tokenizer_mode: TokenizerMode = "auto"
    trust_remote_code: bool = False
    chat_template: TemplateFile | None = None
    default_chat_template_kwargs: dict[str, Any] = Field(default_factory=dict)
    allow_control_tokens: bool = False  # Whether a client's text may spell control tokens.
    prompt_cache_mb: float = Field(default=128, ge=0)
    tool_parser_plugin: FileOrText | None = None  # It must be declared before `tool_call_parser`.
    tool_call_parser: str | None = None
    # This has no effect, since the template shows how a model reasons. vLLM's scripts pass it.
    reasoning_parser: str | None = None
    strict_tools: bool = False  # Whether decoding holds every call to its tool's schema.
    exact_history: bool = False  # Whether a reply that comes back keeps the tokens that it had.
    # Whether Chat Completions and Completions lower a `max_tokens` that the context has no room
    # for, as the other APIs do, rather than refuse it.
    lower_max_tokens: bool = False
    allowed_media_domains: _Domains = ()  # The only hosts from which images are fetched.
    adapters: tuple[AdapterConfig, ...] = ()
    price: Price = Price()  # Its adapters have the same.

    # The engine.
    engine: EngineName | None = None
    engine_args: dict[str, Any] = Field(default_factory=dict)
    env_vars: dict[_EnvName, _EnvValue] = Field(default_factory=dict)
    adapter_dir: str | None = None  # Where replicas keep their copies. None: a temporary folder.
    host_cache_gb: float = Field(default=0, ge=0)  # GiB for each replica.
    replay: FileOrText | None = None  # The script that the replay engine plays.
    replay_step_ms: float = Field(default=20, ge=0)
    replay_cache_tokens: int = Field(default=0, ge=0)
    replay_host_cache_tokens: int = Field(default=0, ge=0)
    replay_prefill_tokens_per_s: float | None = Field(default=None, gt=0)  # None: it takes no time.

    # Scaling, queueing and recovery.
    replicas: EngineReplicaCount = EngineReplicas()
    prefill: Prefill | None = None
    routing: Literal["cost", "hash"] = "cost"
    # How long a new session may wait while live ones fill a replica's cache. With 0, none waits.
    max_session_hold_s: float = Field(default=120, ge=0)
    # For each data-parallel rank. None leaves the number to the engine.
    max_running_requests: int | None = Field(default=None, ge=1)
    max_waiting_requests: int = Field(default=4096, ge=0)  # For each tenant on each replica.
    queue_timeout_s: float = Field(default=300, gt=0)
    stall_timeout_s: float = Field(default=120, gt=0)
    max_retries: int = Field(default=5, ge=0)
    # How much one tenant's grammars may add to a step of the engine, which all tenants wait for.
    max_grammar_step_ms: float = Field(default=50, gt=0, le=60_000)

    # The size of a replica, and where it runs.
    tensor_parallel_size: int = Field(default=1, ge=1)
    pipeline_parallel_size: int = Field(default=1, ge=1)
    data_parallel_size: int = Field(default=1, ge=1)
    gpus_per_worker: float | None = Field(default=None, ge=0, le=1)
    cpus: float = Field(default=0.5, gt=0)
    accelerator_type: str | None = None
    single_node: bool = False
    node_resource: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The model's name and its aliases."""
        return (self.name, *self.aliases)

    @property
    def adapter_names(self) -> tuple[str, ...]:
        return tuple(adapter.name for adapter in self.adapters)

    @property
    def version(self) -> str:
        """A hash of all that an engine fixes when it starts, such as the weights."""
        keys = self.model_dump(mode="json", exclude=set(ROUTER_KEYS))
        keys["engine_args"] = normalize_keys(keys["engine_args"])
        keys["prefill"] = bool(self.prefill)
        return hashlib.sha256(json.dumps(keys, sort_keys=True).encode()).hexdigest()[:8]

    @property
    def workers(self) -> int:
        """How many processes hold a share of one replica's weights."""
        return self.tensor_parallel_size * self.pipeline_parallel_size * self.data_parallel_size

    @property
    def shares_a_gpu(self) -> bool:
        """Ray workers never do, since each reserves a whole GPU."""
        return 0 < (self.gpus_per_worker or 0) < 1 and not self.has_ray_workers

    @property
    def has_ray_workers(self) -> bool:
        """Whether vLLM's workers are Ray actors, which can span nodes, or else child processes."""
        if not self.gpus_per_worker:
            return False
        default_backend = "ray" if self.workers > 1 and self.data_parallel_size == 1 else "mp"
        backend: object = self.engine_args.get("distributed_executor_backend", default_backend)
        return backend == "ray"

    @property
    def expected_slots(self) -> int:
        """How many requests a replica runs at once.

        For vLLM without `max_running_requests` this is only an estimate, as vLLM goes by the GPU.
        """
        return (self.max_running_requests or DEFAULT_RUNNING_REQUESTS) * self.data_parallel_size

    @property
    def min_replicas(self) -> int:
        """How many replicas always run, with those of `prefill`."""
        return self.replicas.min + (self.prefill.replicas.min if self.prefill else 0)

    @property
    def max_replicas(self) -> int:
        return self.replicas.max + (self.prefill.replicas.max if self.prefill else 0)

    @property
    def hub_token(self) -> str | bool | None:
        """The Hugging Face token in `engine_args`, if any. True means the one that is saved."""
        return self.engine_args.get("hf_token")

    @classmethod
    def _derive_keys(cls, keys: dict[str, Any]) -> dict[str, Any]:
        if isinstance(keys.get("engine_args"), dict):
            keys = lift_model_keys(keys, cls.model_fields.keys())
            data_parallel_size = keys.get("data_parallel_size", 1)
            keys["engine_args"] = filter_engine_args(keys["engine_args"], data_parallel_size)
        arguments = keys.get("engine_args", {})
        if keys.get("adapters") and isinstance(arguments, dict):
            if arguments.get("enable_lora") is False:
                raise ValueError("adapters cannot be served while enable_lora is false")
            keys["engine_args"] = arguments | {"enable_lora": True}
        if "model" in keys:
            keys.setdefault("name", keys["model"])
        return keys

    @field_validator("engine", mode="before")
    @classmethod
    def _check_engine_is_known(cls, name: object) -> object:
        known = get_args(EngineName)
        if name not in known:
            hint = suggest(str(name), known) or f"; there are {known}"
            raise ValueError(f"unknown engine {name!r}{hint}")
        return name

    @field_validator("env_vars")
    @classmethod
    def _check_devices_are_left_to_ray(cls, variables: dict[str, str]) -> dict[str, str]:
        if "CUDA_VISIBLE_DEVICES" in variables:
            raise ValueError(
                "Ray chooses each replica's GPUs, so set CUDA_VISIBLE_DEVICES where Ray is started"
            )
        return variables

    @field_validator("tool_call_parser")
    @classmethod
    def _check_parser_is_known(cls, name: str, info: ValidationInfo) -> str:
        # A plugin's names are known only once it has run, so with a plugin nothing is checked here.
        # A plugin that could not be read is missing from `info.data`, and has an error of its own.
        has_plugin = info.data.get("tool_parser_plugin", "unreadable") is not None
        if not has_plugin and name not in LEFT_TO_THE_TEMPLATE:
            get_format(name)  # Raises for an unknown name.
        return name

    @field_validator("engine_args")
    @classmethod
    def _parse_max_model_len(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        return parse_max_model_len(arguments)

    @model_validator(mode="after")
    def _check_replay_has_a_script(self) -> Self:
        if (self.engine == "replay") != (self.replay is not None):
            raise ValueError(
                "the replay engine and a replay file go together: give both or neither"
            )
        return self

    @model_validator(mode="after")
    def _check_host_tier_has_a_cache(self) -> Self:
        if self.host_cache_gb and self.engine_args.get("enable_prefix_caching") is False:
            raise ValueError("host_cache_gb is of no use while enable_prefix_caching is false")
        if self.replay_host_cache_tokens and not self.replay_cache_tokens:
            raise ValueError("replay_host_cache_tokens needs replay_cache_tokens")
        return self

    @model_validator(mode="after")
    def _check_workers_have_whole_gpus(self) -> Self:
        if self.workers > 1 and self.gpus_per_worker not in (None, 0, 1):
            raise ValueError("gpus_per_worker can be a fraction only for a replica with one worker")
        return self

    @model_validator(mode="after")
    def _check_data_parallel_ranks_share_a_node(self) -> Self:
        backend = self.engine_args.get("distributed_executor_backend", "mp")
        if self.data_parallel_size > 1 and backend != "mp":
            raise ValueError(
                "with data_parallel_size a replica runs on one node: "
                "distributed_executor_backend is mp"
            )
        return self
