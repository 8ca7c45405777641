"""Loading a version of a model in a router that is serving other models."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from callgate_deployments.serve import version_records
from callgate_router.config.schema import ModelConfig
from callgate_router.models.loading import load_beside_others
from callgate_router.models.model import Model

T = TypeVar("T")
_threads = ThreadPoolExecutor(16, "load")  # A slow download holds one of them.
_load = partial(load_beside_others, warms_up=True)


async def load_new(config: ModelConfig) -> Model:
    """Load a model as the catalog has it, and tell the cluster if that worked."""

    def load() -> Model:
        model = _load(version_records.with_shared_commits(config))
        version_records.record_loaded(config.version, model.config)
        return model

    return await _in_thread(load)


async def load_recorded(name: str, version: str) -> tuple[str, Model] | None:
    """Load a version as another router has, and give its id too. None means that none has."""
    record = await _in_thread(version_records.find_loaded, name, version)
    if not record:
        return None
    recorded_version, config = record
    return recorded_version, await _in_thread(_load, config)


def forget(name: str) -> None:
    """Tell the cluster that the model has left the catalog. This does not wait."""
    _threads.submit(version_records.record_removed, name)


async def _in_thread(work: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, work, *arguments)
