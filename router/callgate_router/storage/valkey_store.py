"""The connection to Valkey, the store that routers share."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from contextlib import closing, suppress
from functools import cache
from typing import Any

from valkey.asyncio import Valkey
from valkey.exceptions import ValkeyError

logger = logging.getLogger(__name__)

PROBE_EVERY_S = 0.5
# A command may take this many ticks. A stall of the event loop counts as one, however long it is.
_TIMEOUT_TICKS = 10
_TICK_S = 0.1
# Unlike a PING, this fails on a store that is full or has become a read-only replica.
_PROBE_SCRIPT = "return redis.call('SET', KEYS[1], 1, 'PX', 10000)"
_PROBE_KEY = "callgate:1:probe"


class StoreUnavailable(Exception):
    """No store is configured, or the store does not answer or refuses writes."""


class ValkeyStore:
    """A Valkey client that runs Lua scripts, and knows whether the store is up.

    Serving goes on without the store, so callers must handle `StoreUnavailable`. After one command
    has failed, the next ones fail at once, until `watch` finds that the store is back.
    """

    def __init__(self, url: str | None, password: str | None = None) -> None:
        self.is_configured = bool(url)
        self.is_up = self.is_configured
        # The client's own `socket_timeout` would create a task for every command, so `_execute`
        # applies the timeout instead.
        timeouts: dict[str, Any] = {"socket_timeout": None, "socket_connect_timeout": None}
        self._client = Valkey.from_url(url, password=password, **timeouts) if url else None
        self._register_script = cache(self._client.register_script) if self._client else None

    @property
    def is_down(self) -> bool:
        """Whether a store is configured but cannot be used."""
        return self.is_configured and not self.is_up

    async def run_script(
        self,
        script: str,
        *,
        tenant: str,
        keys: Sequence[str],
        arguments: Sequence[str | bytes | float] = (),
    ) -> Any:
        """Run a Lua script and return its result. Each of `keys` gets the tenant's prefix."""
        if not (self._register_script and self.is_up):
            raise StoreUnavailable
        prefixed_keys = [f"callgate:1:{{{tenant}}}:{key}" for key in keys]
        registered_script = self._register_script(script)
        return await self._execute(registered_script(prefixed_keys, arguments))

    async def watch(self) -> None:
        """Probe the store to keep `is_up` current. When cancelled, close the connections."""
        if not (self._client and self._register_script):
            return
        try:
            while True:
                with suppress(StoreUnavailable):
                    await self._execute(self._register_script(_PROBE_SCRIPT)([_PROBE_KEY]))
                    if not self.is_up:
                        logger.warning("The store is back.")
                    self.is_up = True
                await asyncio.sleep(PROBE_EVERY_S)
        finally:
            await self._client.aclose()

    async def _execute(self, command: Awaitable[Any]) -> Any:
        """Return a command's result. If it fails or takes too long, mark the store as down."""
        try:
            async with asyncio.timeout(None) as timeout:
                with closing(_Countdown(timeout)):
                    return await command
        except (ValkeyError, OSError) as error:  # `TimeoutError` is an `OSError`.
            if self.is_up:
                logger.error("The store cannot be used, so each router is on its own: %r", error)
            self.is_up = False
            raise StoreUnavailable from None


class _Countdown:
    """Makes a timeout expire after `_TIMEOUT_TICKS` turns of a timer, unless it is closed first.

    A deadline would pass while the event loop is stalled, although the answer has long arrived.
    """

    def __init__(self, timeout: asyncio.Timeout) -> None:
        self._timeout = timeout
        self._tick(_TIMEOUT_TICKS)

    def close(self) -> None:
        self._timer.cancel()

    def _tick(self, ticks_left: int) -> None:
        if ticks_left:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_TICK_S, self._tick, ticks_left - 1)
        else:
            self._timeout.reschedule(0)
