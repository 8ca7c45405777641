"""The engines. None of them imports Ray, and each imports its heavy libraries only when chosen."""

from importlib import import_module
from importlib.util import find_spec
from typing import Protocol

from callgate_router.checkpoint import Checkpoint
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import Emit, Generation
from callgate_router.errors import ConfigError

_CLASSES = {"vllm": "VllmEngine", "transformers": "TransformersEngine", "replay": "ReplayEngine"}
_REQUIREMENTS = {"vllm": ("vllm", "vllm"), "transformers": ("xgrammar", "cpu")}  # A module, and the extra that has it.


class LocalEngine(Protocol):
    """An engine in this process. `QueuedEngine` makes it the router's `Engine`."""

    kv_cache_usage: float  # From 0 to 1. It is 0 for an engine whose cache has no fixed size.

    def __init__(self, checkpoint: Checkpoint) -> None:
        """Load the weights."""

    @staticmethod
    def check_config(config: ModelConfig) -> None:
        """Raise `ConfigError` for what the engine cannot do. Loads no weights."""

    async def check(self, generation: Generation) -> None:
        """Raise `RequestError` for a generation that the engine cannot honour."""

    async def generate(self, generation: Generation, emit: Emit) -> None:
        """Emit outputs up to one with a `finish`. Cancelling aborts the generation."""

    async def check_health(self) -> None:
        """Raise if the engine is dead."""

    def close(self) -> None: ...


def engine_class(config: ModelConfig) -> type[LocalEngine]:
    name = config.engine
    assert name, "`with_engine` chooses one"
    if name in _REQUIREMENTS and not find_spec(_REQUIREMENTS[name][0]):
        module, extra = _REQUIREMENTS[name]
        why = " (only it runs a tensor or pipeline parallel size above 1)" * (name == "vllm" and config.workers > 1)
        raise ConfigError(f"the {name} engine{why} needs {module}: install Callgate with its `{extra}` extra")
    found: type[LocalEngine] = getattr(import_module(f"{__name__}.{name}_engine"), _CLASSES[name])
    return found
