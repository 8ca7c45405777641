"""Checking the names in `engine_args`."""

from collections.abc import Collection

from callgate_parsers.core.spelling import suggest
from callgate_router.config.schema import ModelConfig
from callgate_router.config.vllm_flags import as_flag
from callgate_router.core.errors import ConfigError

# The router reads these, so they mean the same on every engine.
_ROUTER_ARGUMENTS = (
    "max_model_len",
    "generation_config",
    "hf_token",
    "runner",
    "convert",
    "language_model_only",
    "limit_mm_per_prompt",
    "override_generation_config",
    "tokenizer_revision",
)
# These only tune vLLM's speed and logging. Other engines accept and ignore them, so that a command
# that was written for vLLM runs on any engine.
_TUNING_ARGUMENTS = (
    "async_scheduling",
    "block_size",
    "disable_chunked_prefill",
    "disable_log_requests",
    "disable_log_stats",
    "disable_prefix_caching",
    "enable_chunked_prefill",
    "enable_log_requests",
    "enable_prefix_caching",
    "enforce_eager",
    "gpu_memory_utilization",
    "max_num_batched_tokens",
    "mm_processor_cache_gb",
    "skip_mm_profiling",
)


class UnknownArgument(ConfigError):
    """`engine_args` has a name that the model's engine does not know."""

    def __init__(self, engine: str, name: str, known: Collection[str]) -> None:
        hint = suggest(name, [*known, *ModelConfig.model_fields])
        super().__init__(f"engine_args: the {engine} engine has no argument {name!r}{hint}")
        self._engine = engine
        self._name = name
        self._known = known

    def in_flags(self, own_flags: tuple[str, ...]) -> str:
        """The message for someone who gave flags and not a file. `own_flags` are Callgate's."""
        flag = as_flag(self._name)
        hint = suggest(flag, [*own_flags, *map(as_flag, self._known)])
        return f"{flag} is not a flag of Callgate or of its {self._engine} engine{hint}"


def check_names(config: ModelConfig, engines_own: Collection[str]) -> None:
    """Refuse a name in `engine_args` that is neither the engine's own nor known to all engines."""
    known = {*engines_own, *_ROUTER_ARGUMENTS, *_TUNING_ARGUMENTS}
    for name in config.engine_args:
        if name not in known:
            raise UnknownArgument(str(config.engine), name, known)
