"""What every engine provides."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct
from PIL.Image import Image as Picture
from prometheus_client import Metric

from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Adapter, Generation, Output
from callgate_router.core.images import ImageQuery
from callgate_router.models.checkpoint import Checkpoint

EmitOutput = Callable[[Output], None]


class EngineInfo(Struct, frozen=True):
    """What is known about an engine only once it has loaded. Replicas tell it to routers."""

    revision: str | None  # The commit of the weights. A local folder has none.
    context_length: int
    slots: int  # How many generations it runs at once.
    cache_tokens: int = 0  # The size of its prefix cache on the device, or 0 if it has none.
    block_tokens: int = 0  # The size of that cache's blocks.


class LocalEngine(Protocol):
    """An engine in this process. `QueuedEngine` wraps it to make the router's `Engine`."""

    info: EngineInfo
    held: HeldPrefixes  # The engine keeps it in step with its cache.

    def __init__(self, checkpoint: Checkpoint, is_prefiller: bool = False) -> None:
        """Load the weights. A prefiller only reads prompts, and ends each with `Prefilled`."""

    @property
    def cache_capacity(self) -> float:
        """How many tokens the cache holds with its host tier. Infinite while that is not known."""

    @property
    def kv_cache_usage(self) -> float:
        """How full the KV cache is, from 0 to 1. It is 0 for a cache of no fixed size."""

    @property
    def loaded_adapters(self) -> frozenset[Adapter]:
        """The adapters that it has in memory, or is loading. Any thread may read this."""

    @staticmethod
    def check_config(config: ModelConfig) -> None:
        """Raise `ConfigError` for what the engine cannot do. This loads no weights."""

    async def check(self, generation: Generation) -> None:
        """Raise `RequestError` for a generation that the engine cannot honour."""

    async def generate(self, generation: Generation, emit: EmitOutput) -> None:
        """Emit outputs up to `Finished` or `Pooled`. Cancelling aborts the generation."""

    async def expand_image(self, query: ImageQuery, picture: Picture) -> list[int]:
        """The tokens that the model's processor puts in the place of the query's placeholder."""

    async def check_health(self) -> None:
        """Raise if the engine is dead."""

    def metrics(self, waiting: int) -> list[Metric]:
        """The metrics of the engine's own library. `waiting` is the length of the fair queue."""

    def close(self) -> None:
        """Free the engine's processes and threads."""


def info_from_checkpoint(checkpoint: Checkpoint) -> EngineInfo:
    """The info of an engine that takes its limits from the configuration and the model's files."""
    return EngineInfo(
        revision=checkpoint.commit,
        context_length=checkpoint.context_length,
        slots=checkpoint.config.expected_slots,
    )
