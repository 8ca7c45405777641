"""Loading LoRA adapters into vLLM, so that a bad one fails only its own requests.

vLLM's engine dies if a request names an adapter that it cannot load, and it reads an adapter's
folder again whenever that has left its memory. So each is first copied, and added by a call of its
own, whose failure is harmless.
"""

import asyncio
import logging
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from callgate_deployments.engines import vllm_internals
from callgate_deployments.engines.adapter_files import copy_adapter
from callgate_router.core.engine import Adapter
from callgate_router.core.errors import EngineDown, adapter_failure, describe_error, unavailable
from callgate_router.models.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

_TRY_AGAIN_AFTER_S = 10


@dataclass
class _Entry:
    """An adapter that is loaded, or is being loaded."""

    request: Any  # vLLM's `LoRARequest`.
    loading: "asyncio.Task[None]"
    users: int = 0


class VllmAdapters:
    """The adapters of one `AsyncLLM`. Those that were used longest ago make room for new ones."""

    def __init__(self, llm: Any, checkpoint: Checkpoint) -> None:
        self.loaded: frozenset[Adapter] = frozenset()
        self._llm = llm
        self._checkpoint = checkpoint
        self._entries: dict[Adapter, _Entry] = {}  # The one that was used last comes last.
        self._failures: dict[Adapter, tuple[float, str]] = {}  # The time and the cause.
        self._folder = TemporaryDirectory(
            prefix="callgate-adapters-", dir=checkpoint.config.adapter_dir
        )
        self._ids = count(1)  # vLLM knows an adapter by its id alone, so none is used twice.

    @asynccontextmanager
    async def using(self, adapter: Adapter | None) -> AsyncIterator[Any]:
        """Give the `lora_request` for a generation, and keep the adapter until the block ends."""
        if not adapter:
            yield None
            return
        self._raise_if_failed(adapter)
        entry = self._entries.pop(adapter, None) or self._start_loading(adapter)
        self._entries[adapter] = entry
        self.loaded = frozenset(self._entries)
        entry.users += 1
        try:
            await asyncio.shield(entry.loading)
            if self._llm.errored:
                raise unavailable("The engine has died and is being replaced.", EngineDown)
            if self._entries.get(adapter) is not entry:
                raise adapter_failure(adapter.name, self._failures[adapter][1])
            yield entry.request
        finally:
            entry.users -= 1

    def close(self) -> None:
        self._folder.cleanup()

    def _raise_if_failed(self, adapter: Adapter) -> None:
        failure = self._failures.get(adapter)
        if failure and time.monotonic() - failure[0] < _TRY_AGAIN_AFTER_S:
            raise adapter_failure(adapter.name, failure[1])

    def _start_loading(self, adapter: Adapter) -> _Entry:
        id = next(self._ids)
        request = vllm_internals.LoRARequest(
            adapter.name, id, str(Path(self._folder.name, str(id)))
        )
        return _Entry(request, asyncio.create_task(self._load(adapter, request)))

    async def _load(self, adapter: Adapter, request: Any) -> None:
        try:
            await asyncio.to_thread(copy_adapter, adapter, self._checkpoint, Path(request.path))
            await self._llm.add_lora(request)
        except Exception as error:
            cause = describe_error(error)
            logger.error("The adapter %s cannot be loaded: %s", adapter.name, cause)
            self._failures[adapter] = (time.monotonic(), cause)
            await self._remove(adapter)
            return
        while len(self._entries) > vllm_internals.adapters_in_memory(self._llm):
            idle = (each for each, entry in self._entries.items() if _is_idle(entry))
            if not (oldest := next(idle, None)):
                return
            await self._remove(oldest)

    async def _remove(self, adapter: Adapter) -> None:
        request = self._entries.pop(adapter).request
        self.loaded = frozenset(self._entries)
        with suppress(Exception):  # vLLM may never have had it, or may be dead.
            await self._llm.remove_lora(request.adapter_id)
        await asyncio.to_thread(shutil.rmtree, request.path, ignore_errors=True)


def _is_idle(entry: _Entry) -> bool:
    return entry.loading.done() and not entry.users
