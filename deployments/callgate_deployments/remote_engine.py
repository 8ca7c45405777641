"""The router's view of an engine deployment: a link to each replica, which lasts as long as one Serve call.

Through that call Serve reports the replica's death, and waits for the router's streams before it stops the replica.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any

from callgate_deployments import roster
from callgate_deployments.balancing import best
from callgate_deployments.channel.router_end import EngineLink, Hub
from callgate_router.config.schema import ModelConfig
from callgate_router.engine import Emit, Generation
from callgate_router.errors import queue_is_full, unavailable

logger = logging.getLogger(__name__)

_CHECK_S = 1
_DOUBTFUL_AFTER_S = 4  # Of silence. It then gets requests only if no other replica is heard.
_UNLISTED_SILENCE_S = 10


class RemoteEngine:
    def __init__(self, handle: Any, hub: Hub, config: ModelConfig) -> None:
        self._handle = handle
        self._hub = hub
        self._config = config
        self._listed: set[str] = set()
        self._keepers: dict[str, asyncio.Task[None]] = {}
        self._open: dict[str, EngineLink] = {}  # Those that take new generations.
        self._opened = asyncio.Event()
        self._waiting = 0
        self._knocking: asyncio.Task[None] | None = None
        self._most_requests = (config.max_running_requests + config.max_waiting_requests) * config.replicas.max
        self._requests = Counter[str]()
        tell = asyncio.get_running_loop().call_soon_threadsafe
        roster.followers[handle.app_name, handle.deployment_name] = lambda names: tell(self._relist, names)

    async def ready(self) -> None:
        """A model that may have no replica is ready, since asking would start one."""
        if self._config.replicas.min:
            await self._wait_for_a_replica(None)

    async def generate(self, generation: Generation, emit: Emit) -> None:
        if self._requests[generation.tenant] >= self._most_requests and not generation.resumed:
            raise queue_is_full()
        self._requests[generation.tenant] += 1
        try:
            if not self._open:
                await self._wait_for_a_replica(self._config.queue_timeout_s)
            link: EngineLink | None = self._choose(generation)
            while link:
                link = await link.generate(generation, emit)
        finally:
            self._requests[generation.tenant] -= 1

    def _choose(self, generation: Generation) -> EngineLink:
        links, slots = self._heard() or self._open, self._config.max_running_requests
        loads = {name: link.load for name, link in links.items()}
        return links[best(loads, generation.affinity, slots, slots + self._config.max_waiting_requests)]

    def _heard(self) -> dict[str, EngineLink]:
        since = time.monotonic() - _DOUBTFUL_AFTER_S
        return {name: link for name, link in self._open.items() if link.last_heard > since}

    def _share_backlog(self, link: EngineLink) -> None:
        """With a replica that has free slots, such as a new one."""
        if link.load > (slots := self._config.max_running_requests):
            idlest = min(self._heard().values(), key=lambda each: each.load, default=link)
            if idlest.load < slots:
                link.hand_over(min(link.load - slots, (link.load - idlest.load) // 2), idlest)

    async def _wait_for_a_replica(self, seconds: float | None) -> None:
        self._waiting += 1
        self._knocking = self._knocking or _apart(self._knock())
        try:
            async with asyncio.timeout(seconds):
                while not self._open:
                    self._opened.clear()
                    await self._opened.wait()
        except TimeoutError:
            raise unavailable(f"No engine of {self._config.name} answered in time.") from None
        finally:
            self._waiting -= 1
            if not self._waiting and self._knocking:
                self._knocking.cancel()
                self._knocking = None

    async def _knock(self) -> None:
        """A call in Serve's queue is what starts a replica when there is none."""
        while True:
            await _outcome(self._handle.load.remote())
            await asyncio.sleep(_CHECK_S)

    def _relist(self, names: set[str]) -> None:
        self._listed = names
        self._open = {name: link for name, link in self._open.items() if name in names}
        for name in names - self._keepers.keys():
            self._keepers[name] = _apart(self._keep_linked(name))

    async def _keep_linked(self, name: str) -> None:
        while name in self._listed:
            await self._link(name)
            await asyncio.sleep(_CHECK_S)
        del self._keepers[name]

    async def _link(self, name: str) -> None:
        def on_open() -> None:
            if name in self._listed:
                self._open[name] = link
                self._opened.set()

        link = EngineLink(self._hub, on_open)
        call = asyncio.create_task(_outcome(self._handle.link.remote(name, link.invitation)))
        try:
            while not call.done() and self._is_worth_keeping(name, link):
                await asyncio.wait([call], timeout=_CHECK_S)
                if name not in self._open and link.is_open:  # Serve can list a replica again.
                    on_open()
                self._share_backlog(link)
        finally:
            call.cancel()
            self._open.pop(name, None)
            if link.streams:
                logger.warning("Lost the engine %s of %s with %d streams.", name, self._config.name, len(link.streams))
            link.close()

    def _is_worth_keeping(self, name: str, link: EngineLink) -> bool:
        """One that Serve no longer lists is draining, or dead."""
        silence_s = time.monotonic() - link.last_heard
        is_wanted = name in self._listed or (bool(link.streams) and silence_s < _UNLISTED_SILENCE_S)
        return is_wanted and not link.is_closed and silence_s < self._config.stall_timeout_s


def _apart(work: Coroutine[None, None, None]) -> asyncio.Task[None]:
    """Serve would tie the task's calls to the request that happens to be current, and end them with it."""
    return asyncio.create_task(work, context=Context())


async def _outcome(call: Any) -> None:
    """Returns however the call ends. Serve reports some failures as a cancellation."""
    try:
        with suppress(Exception):
            await call
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            call.cancel()
            raise
