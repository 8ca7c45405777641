"""Background work that must go on for as long as its process does."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

logger = logging.getLogger(__name__)

RESTART_AFTER_S = 1.0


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
