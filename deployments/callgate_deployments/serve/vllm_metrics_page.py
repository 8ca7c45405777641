"""vLLM's own metrics on the API's `/metrics`, where `vllm serve` has them."""

import asyncio
import time
from collections.abc import Callable

from prometheus_client import Metric, generate_latest

from callgate_deployments.metrics.families import merged
from callgate_deployments.serve.remote_engine import RemoteEngine

_FRESH_FOR_S = 1  # The route may need no key, so this bounds what its callers cost the engines.


class VllmMetricsPage:
    """The `vllm:*` metrics of all replicas of the `engines`, in Prometheus's text format."""

    def __init__(self, engines: Callable[[], list[RemoteEngine]]) -> None:
        self._engines = engines
        self._families: list[Metric] = []
        self._text = b""
        self._stale_at = 0.0
        self._lock = asyncio.Lock()

    async def text(self) -> bytes:
        async with self._lock:
            if time.monotonic() >= self._stale_at:
                self._families = await self._ask_engines()
                self._text = await asyncio.to_thread(generate_latest, self)
                self._stale_at = time.monotonic() + _FRESH_FOR_S
            return self._text

    def collect(self) -> list[Metric]:
        """The method through which `generate_latest` reads the page."""
        return merged(self._families)

    async def _ask_engines(self) -> list[Metric]:
        engines = [engine for engine in self._engines() if engine.config.engine in ("vllm", None)]
        asked = (engine.ask_replicas("library_metrics") for engine in engines)
        families = []
        for replicas in await asyncio.gather(*asked):
            for of_one_replica in replicas:
                families += of_one_replica
        return families
