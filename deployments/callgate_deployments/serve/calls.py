"""Calling Serve deployments from a router's background tasks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any

from callgate_router.core.background import keep_running

logger = logging.getLogger(__name__)


def start_detached(purpose: str, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
    """Start a task that belongs to no request, and is started again if it fails.

    Serve ties a call to the request in its context variables, and cancels the call with it.
    """
    return asyncio.create_task(keep_running(purpose, work), context=Context())


async def result_or_none(call: Any) -> Any:
    """The result of a Serve call, or None if it fails. Cancelling this cancels the call."""
    try:
        return await call
    except Exception as error:
        last_line = str(error).strip().rpartition("\n")[2]
        logger.warning("A call to an engine failed with %s: %s", type(error).__name__, last_line)
    except asyncio.CancelledError:
        # Serve reports some failures as a cancellation, although nobody cancelled this task.
        task = asyncio.current_task()
        if task and task.cancelling():
            call.cancel()
            raise
    return None
