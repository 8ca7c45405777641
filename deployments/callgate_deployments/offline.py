"""A router and its engines in this process, with no Ray and no HTTP."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from importlib.util import find_spec
from typing import Any, TypeVar

from callgate_deployments.engines import LocalEngine, engine_class
from callgate_deployments.engines.choice import LOCAL_VLLM, with_engine
from callgate_deployments.engines.queue import QueuedEngine
from callgate_router.config.schema import Config, ModelConfig
from callgate_router.model import Model
from callgate_router.router import Router

T = TypeVar("T")
_NO_TIMEOUT_S = 1e9


class Offline:
    """Has an event loop in a thread of its own, so it can be used from plain code and from a notebook alike."""

    def __init__(self, config: Config) -> None:
        for name, value in (LOCAL_VLLM | {"VLLM_NO_USAGE_STATS": "1"}).items():
            os.environ.setdefault(name, value)
        configs = [_local(model) for model in config.models]
        for each in configs:
            engine_class(each).check_config(each)
        models = [Model(each) for each in configs]
        # The transformers engine gains nothing from company, and every reply would then end late.
        self.capacity = sum(2 if each.engine == "transformers" else each.max_running_requests for each in configs)
        self._engines: list[LocalEngine] = []
        try:
            self._engines.extend(engine_class(model.config)(model.checkpoint) for model in models)
        except BaseException:
            self._close_engines()
            raise
        queues = {each.name: QueuedEngine(engine, each) for each, engine in zip(configs, self._engines, strict=True)}
        self.router = Router(Config(models=config.models), models, queues)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="callgate", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Ctrl-C cancels the work."""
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
            self.run(self._wind_down())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _wind_down(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._close_engines()

    def _close_engines(self) -> None:
        for engine in self._engines:
            engine.close()


def _local(config: ModelConfig) -> ModelConfig:
    config = with_engine(config, has_gpus=not config.engine and _has_gpus())
    executor = {"distributed_executor_backend": "mp"} if config.engine == "vllm" and config.workers > 1 else {}
    return config.model_copy(update={"engine_args": executor | config.engine_args, "queue_timeout_s": _NO_TIMEOUT_S})


def _has_gpus() -> bool:
    if not find_spec("vllm"):
        return False  # No other engine would use one.
    import torch

    return torch.cuda.device_count() > 0
