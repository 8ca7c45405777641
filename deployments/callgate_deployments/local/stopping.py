"""How the driver stops: it drains the routers when the supervisor says so."""

import asyncio
import os
import select
import sys
import time
from contextlib import suppress

from ray import serve

from callgate_deployments.serve.names import ROUTER

_POLL_S = 0.25
_ANSWER_TIMEOUT_S = 10


def wait_for_stop_request() -> bool:
    """Wait for the supervisor's next byte on standard input. Return False if it was killed."""
    return bool(os.read(sys.stdin.fileno(), 1))


def supervisor_is_gone() -> bool:
    while _has_input(wait_s=0):
        if not wait_for_stop_request():
            return True
    return False


def drain(application: str, timeout_s: float) -> None:
    """Let open requests finish, for up to `timeout_s` or until another request to stop comes.

    Those that are still open then end with an error. Engines go on running, so a stream can still
    move to another replica meanwhile.
    """
    try:
        asyncio.run(_drain(application, timeout_s))
    except Exception as error:  # If Serve no longer answers, its processes must still be ended.
        _say(f"callgate: the routers could not be drained: {error!r}")


async def _drain(application: str, timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    open_requests = await _wind_down_routers(application, at_once=False)
    if open_requests:
        _say(
            f"Stopping once the open requests ({open_requests}) have ended, in at most "
            f"{timeout_s:g} s. Press Ctrl-C again to stop at once."
        )
    while open_requests and time.monotonic() < deadline:
        if await asyncio.to_thread(_has_input, _POLL_S):
            break
        open_requests = await _wind_down_routers(application, at_once=False)
    if open_requests:
        await _wind_down_routers(application, at_once=True)


def _say(message: str) -> None:
    with suppress(OSError):  # After a hang-up there is no terminal.
        print(message)


def _has_input(wait_s: float) -> bool:
    readable, _, _ = select.select([sys.stdin], [], [], wait_s)
    return bool(readable)


async def _wind_down_routers(application: str, at_once: bool) -> int:
    """Call `wind_down` of every router, and return how many requests they have open."""
    routers = serve.status().applications[application].deployments[ROUTER]
    if not routers.replica_states.get("RUNNING"):
        return 0
    responses = serve.get_app_handle(application).broadcast("wind_down", at_once)
    counts = await responses.results_async(timeout_s=_ANSWER_TIMEOUT_S, return_exceptions=True)
    # A router that is slow to answer may still have requests, and a dead one has none.
    silent_routers = sum(isinstance(count, TimeoutError) for count in counts)
    return silent_routers + sum(count for count in counts if isinstance(count, int))
