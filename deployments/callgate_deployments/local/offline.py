"""A router and its engines in this process, with no Ray and no HTTP."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from importlib.util import find_spec
from typing import Any, TypeVar

from callgate_deployments.engines.env_vars import env_vars_of
from callgate_deployments.engines.interface import LocalEngine
from callgate_deployments.engines.queue import QueuedEngine
from callgate_deployments.engines.selection import LOCAL_VLLM, choose_engine, engine_class
from callgate_router.config.database import NO_DATABASE
from callgate_router.config.schema import ClusterConfig, Config, ModelConfig
from callgate_router.models.adapters import with_room_for_adapters
from callgate_router.models.catalog import Catalog
from callgate_router.models.model import Model
from callgate_router.models.revisions import pin_revisions
from callgate_router.models.served_model import FixedModel
from callgate_router.service.router import Router

T = TypeVar("T")
_NO_TIMEOUT_S = 1e9
_ANY_NUMBER = 10**9
_QUIET_VLLM = {"VLLM_NO_USAGE_STATS": "1", "VLLM_LOGGING_LEVEL": "WARNING"}
# The transformers engine does not batch, so more requests at once would only all end later.
_TRANSFORMERS_CAPACITY = 2


class OfflineRouter:
    """A `router` with its engines. `capacity` is how many requests are worth running at once.

    Its event loop has a thread of its own, so it works from plain code and from a notebook alike.
    """

    def __init__(self, config: Config) -> None:
        for name, value in (LOCAL_VLLM | _QUIET_VLLM).items():
            os.environ.setdefault(name, value)
        model_configs = [_for_this_process(model) for model in config.models]
        for model_config in model_configs:
            engine_class(model_config).check_config(model_config)
        models = [Model(model_config) for model_config in model_configs]

        self.capacity = 0
        self._engines: list[LocalEngine] = []
        try:
            served = [FixedModel(model, self._start_engine(model)) for model in models]
        except BaseException:
            self._close_engines()
            raise
        self.router = Router(ClusterConfig(database=NO_DATABASE), Catalog(served, config.routes))

        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="callgate", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the router's loop, and give its result. Ctrl-C cancels it."""
        if self._loop.is_closed():
            work.close()
            raise RuntimeError("The model has been closed.")
        future: Future[T] = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def close(self) -> None:
        if not self._loop.is_closed():
            self.run(self._shut_down())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _start_engine(self, model: Model) -> QueuedEngine:
        with env_vars_of(model.config):
            engine = engine_class(model.config)(model.checkpoint)
        self._engines.append(engine)
        is_transformers = model.config.engine == "transformers"
        self.capacity += _TRANSFORMERS_CAPACITY if is_transformers else engine.info.slots
        return QueuedEngine(engine, model.config)

    async def _shut_down(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._close_engines()

    def _close_engines(self) -> None:
        for engine in self._engines:
            engine.close()


def _for_this_process(config: ModelConfig) -> ModelConfig:
    """The configuration with its engine and commit chosen, and with no GPUs for Ray to reserve."""
    has_gpus = not config.engine and _has_gpus()
    config = pin_revisions(with_room_for_adapters(choose_engine(config, has_gpus)))
    queue = {"queue_timeout_s": _NO_TIMEOUT_S, "max_waiting_requests": _ANY_NUMBER}
    return config.model_copy(update={"gpus_per_worker": 0} | queue)


def _has_gpus() -> bool:
    if not find_spec("vllm"):
        return False  # No other engine would use one.
    import torch

    return torch.cuda.device_count() > 0
