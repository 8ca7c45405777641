"""Valkey, which routers share. It may be absent or down, and serving goes on."""

import asyncio
import logging
from collections.abc import Awaitable
from functools import cache
from typing import Any

from valkey.asyncio import Valkey
from valkey.exceptions import ValkeyError

logger = logging.getLogger(__name__)

PING_EVERY_S = 0.5
_TIMEOUT_S = 1.0


class NoStore(Exception):
    """There is none, or it does not answer."""


class Store:
    def __init__(self, url: str | None, password: str | None = None) -> None:
        self.exists = self.is_up = bool(url)
        # The client's own timeout would make a task for every command.
        timeouts: dict[str, Any] = {"socket_timeout": None, "socket_connect_timeout": _TIMEOUT_S}
        self._client = Valkey.from_url(url, password=password, **timeouts) if url else None
        self._script = cache(self._client.register_script) if self._client else None

    @property
    def is_down(self) -> bool:
        return self.exists and not self.is_up

    async def call(self, script: str, tenant: str, names: list[str], *arguments: str | bytes | float) -> Any:
        """Run a Lua script on some of a tenant's keys."""
        if not (self._script and self.is_up):
            raise NoStore
        keys = [f"callgate:1:{{{tenant}}}:{name}" for name in names]
        return await self._within_time(self._script(script)(keys, arguments))

    async def watch(self) -> None:
        if not self._client:
            return
        try:
            while True:
                try:
                    await self._within_time(self._client.ping())
                    if not self.is_up:
                        logger.warning("The store is back.")
                    self.is_up = True
                except NoStore:
                    pass
                await asyncio.sleep(PING_EVERY_S)
        finally:
            await self._client.aclose()

    async def _within_time(self, answer: Awaitable[Any]) -> Any:
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                return await answer
        except (ValkeyError, OSError) as error:
            if self.is_up:
                logger.error("The store does not answer, so each router is on its own: %r", error)
            self.is_up = False
            raise NoStore from None
