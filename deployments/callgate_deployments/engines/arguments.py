"""Checking the names in `engine_args`."""

from collections.abc import Collection

from callgate_router.config.schema import ModelConfig
from callgate_router.errors import ConfigError, suggest

# The router reads these, so they mean the same on every engine.
_ROUTER_ARGUMENTS = (
    "max_model_len",
    "max_num_seqs",
    "generation_config",
    "override_generation_config",
    "tokenizer_revision",
)
# These only tune vLLM's speed and logging, so a script that sets them can run on another engine unchanged.
_TUNING_ARGUMENTS = (
    "async_scheduling", "block_size", "disable_chunked_prefill", "disable_log_requests", "disable_log_stats",
    "disable_prefix_caching", "enable_chunked_prefill", "enable_log_requests", "enable_prefix_caching",
    "enforce_eager", "gpu_memory_utilization", "max_num_batched_tokens",
)  # fmt: skip


class UnknownArgument(ConfigError):
    def __init__(self, engine: str, name: str, known: Collection[str]) -> None:
        hint = suggest(name, [*known, *ModelConfig.model_fields])
        super().__init__(f"engine_args: the {engine} engine has no argument {name!r}{hint}")
        self._engine, self._name, self._known = engine, name, known

    def in_flags(self, flags: tuple[str, ...]) -> str:
        """The same for someone who gave flags, of which `flags` are Callgate's."""
        flag, *known = ("--" + name.replace("_", "-") for name in (self._name, *self._known))
        return f"{flag} is not a flag of Callgate or of its {self._engine} engine{suggest(flag, [*flags, *known])}"


def check_names(config: ModelConfig, own: Collection[str]) -> None:
    known = {*own, *_ROUTER_ARGUMENTS, *_TUNING_ARGUMENTS}
    for name in config.engine_args:
        if name not in known:
            raise UnknownArgument(str(config.engine), name, known)
