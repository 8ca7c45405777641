"""What a router can tell about a LoRA adapter without its weights, and the room that it needs."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from callgate_router.config.adapters import AdapterConfig
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Adapter
from callgate_router.core.errors import ConfigError
from callgate_router.models.files import is_local_path, locate, read_json

SETTINGS_FILE = "adapter_config.json"
WEIGHTS_FILE = "adapter_model.safetensors"
_RANKS_OF_VLLM = (1, 8, 16, 32, 64, 128, 256, 320, 512)  # The values of `max_lora_rank`.
_DEFAULT_MAX_RANK = 16
_LORA_ARGUMENTS = ("enable_lora", "max_lora_rank")


@dataclass(frozen=True)
class CheckedAdapter:
    """An adapter as engines are told about it, and what its settings showed."""

    adapter: Adapter
    rank: int = 0
    problem: str | None = None


def read_adapter(config: AdapterConfig, model: ModelConfig) -> CheckedAdapter:
    """Read an adapter's settings. A fault is returned, since it must not stop the model."""
    try:
        folder = locate(config.path, config.revision, [SETTINGS_FILE], token=model.hub_token)
        rank = _read_rank(folder)
        revision = _fingerprint(folder) if is_local_path(config.path) else folder.name
    except (ConfigError, OSError) as error:
        return CheckedAdapter(
            Adapter(config.name, config.path, config.revision), problem=str(error)
        )
    problem = None
    if rank > _max_rank(model):
        problem = f"its rank is {rank}, and the model's max_lora_rank is {_max_rank(model)}"
    return CheckedAdapter(Adapter(config.name, config.path, revision), rank, problem)


def with_room_for_adapters(config: ModelConfig, running: ModelConfig | None = None) -> ModelConfig:
    """Return the configuration with a `max_lora_rank` that fits its adapters.

    If the engines of the `running` configuration have that room, and nothing else about them has
    changed, the result keeps their version. So removing an adapter restarts nothing.
    """
    ranks = [read_adapter(adapter, config).rank for adapter in config.adapters]
    needed = max((rank for rank in ranks if rank <= _RANKS_OF_VLLM[-1]), default=0)
    if running:
        theirs = {
            key: value for key, value in running.engine_args.items() if key in _LORA_ARGUMENTS
        }
        as_running = config.model_copy(update={"engine_args": theirs | config.engine_args})
        if as_running.version == running.version and needed <= _max_rank(running):
            return as_running
    if needed <= _max_rank(config):
        return config
    max_rank = next(rank for rank in _RANKS_OF_VLLM if rank >= needed)
    return config.model_copy(
        update={"engine_args": config.engine_args | {"max_lora_rank": max_rank}}
    )


def _max_rank(model: ModelConfig) -> int:
    rank = model.engine_args.get("max_lora_rank")
    return rank if isinstance(rank, int) else _DEFAULT_MAX_RANK


def _read_rank(folder: Path) -> int:
    settings = read_json(folder / SETTINGS_FILE)
    if not settings:
        raise ConfigError(f"{folder} has no {SETTINGS_FILE}")
    by_module = settings.get("rank_pattern")
    ranks: list[Any] = [
        settings.get("r"),
        *(by_module.values() if isinstance(by_module, dict) else ()),
    ]
    if settings.get("peft_type", "LORA") != "LORA" or not all(type(rank) is int for rank in ranks):
        raise ConfigError(f"{folder / SETTINGS_FILE} does not describe a LoRA adapter with a rank")
    return int(max(ranks))


def _fingerprint(folder: Path) -> str:
    """It changes when the files are written again, so that engines do not keep the old weights."""
    if not (folder / WEIGHTS_FILE).exists():
        raise ConfigError(f"{folder} has no {WEIGHTS_FILE}")
    stats = [(folder / name).stat() for name in (SETTINGS_FILE, WEIGHTS_FILE)]
    sizes_and_times = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
    return hashlib.sha256(repr(sizes_and_times).encode()).hexdigest()[:16]
