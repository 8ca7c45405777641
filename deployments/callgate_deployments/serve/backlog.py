"""Telling the autoscaler how many requests wait for a model that has no replica.

Calls in Serve's own queue cannot do it: for them Serve starts one replica, however many they are,
and does not ask the policy until that one runs. So the number goes through the head's table.
"""

import asyncio
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from callgate_deployments.serve.calls import start_detached
from callgate_deployments.serve.names import DeploymentAddress
from callgate_deployments.serve.ray_internals import (
    cluster_kv_delete,
    cluster_kv_get,
    cluster_kv_keys,
    cluster_kv_put,
)

_REPORT_EVERY_S = 0.5
_writer = ThreadPoolExecutor(1)  # A write blocks while the head is down.


class Backlog:
    """One router's requests that wait for a replica of one deployment."""

    def __init__(self, address: DeploymentAddress) -> None:
        self._key = _prefix(address) + os.urandom(8).hex()
        self._requests = 0
        self._reporting: asyncio.Task[None] | None = None

    @property
    def is_empty(self) -> bool:
        return not self._reporting

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Count a request for the length of the block."""
        self._requests += 1
        self.ask_for_replica()
        try:
            yield
        finally:
            self._requests -= 1

    def ask_for_replica(self) -> None:
        if not self._reporting:
            self._reporting = start_detached("reports a backlog", self._report)

    async def _report(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            report = str(max(self._requests, 1)).encode()
            await loop.run_in_executor(_writer, cluster_kv_put, self._key, report)
            # If nothing waits, the autoscaler must still have time to see the one report.
            await asyncio.sleep(_REPORT_EVERY_S if self._requests else 4 * _REPORT_EVERY_S)
            if not self._requests:
                break
        _writer.submit(cluster_kv_delete, self._key)
        self._reporting = None


def take_reports(address: DeploymentAddress) -> dict[str, int]:
    """The backlogs, by router. They are removed, or a dead router's would count for ever."""
    reports = {}
    for key in cluster_kv_keys(_prefix(address)):
        reports[key] = int(cluster_kv_get(key) or 0)
        cluster_kv_delete(key)
    return reports


def _prefix(address: DeploymentAddress) -> str:
    return f"callgate:backlog:{address.application}:{address.name}:"
