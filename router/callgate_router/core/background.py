"""Background work that must go on for as long as its process does."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

logger = logging.getLogger(__name__)

RESTART_AFTER_S = 1.0
_SHORTEST_PAUSE_S = 0.1


async def keep_running(purpose: str, work: Callable[[], Awaitable[None]]) -> None:
    """Run `work` until it returns or is cancelled. If it fails, log that and start it again.

    `purpose` completes the sentence "The task that ...", as in "follows the tenants' file".
    """
    while True:
        try:
            return await work()
        except Exception:
            logger.exception("The task that %s failed, and is started again.", purpose)
        await asyncio.sleep(RESTART_AFTER_S)


class Repeated:
    """Work that is done at intervals, and sooner if someone waits for it.

    However many wait, there is a pause between two rounds. So no client can make it run often.
    """

    def __init__(self, work: Callable[[], Awaitable[None]], every_s: float) -> None:
        self._work = work
        self._every_s = every_s
        self._is_wanted = asyncio.Event()
        self._next_round_is_done = asyncio.Event()

    async def run(self) -> None:
        """Repeat the work until cancelled."""
        while True:
            is_done, self._next_round_is_done = self._next_round_is_done, asyncio.Event()
            self._is_wanted.clear()
            try:
                await self._work()
            finally:
                is_done.set()
            await asyncio.sleep(_SHORTEST_PAUSE_S)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_wanted.wait(), self._every_s - _SHORTEST_PAUSE_S)

    def hurry(self) -> None:
        """Have the next round begin soon."""
        self._is_wanted.set()

    async def next_round(self, timeout_s: float) -> None:
        """Wait for the end of a round that begins after this call, or until the time is up."""
        self.hurry()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._next_round_is_done.wait(), timeout_s)
