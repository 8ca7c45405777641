"""Threads for work that grows with a prompt, so that it stalls no stream. One tenant cannot take them all."""

import asyncio
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Any, TypeVar

T = TypeVar("T")
THREADS, THREADS_PER_TENANT = 32, 3


class Threads:
    """A job that ends starts its tenant's next one. An event loop that is busy with tokens would be slow to."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(THREADS, "prompts")
        self._waiting: defaultdict[str, OrderedDict[Future[Any], Callable[[], Any]]] = defaultdict(OrderedDict)
        self._running = Counter[str]()
        self._lock = Lock()

    async def run(self, tenant: str, work: Callable[[], T]) -> T:
        """If this is cancelled, work that waits is dropped. Work that has begun goes on, and keeps its thread."""
        result = Future[T]()
        with self._lock:
            self._waiting[tenant][result] = work
            self._start_next(tenant)
        try:
            return await asyncio.wrap_future(result)
        finally:
            with self._lock:
                self._waiting[tenant].pop(result, None)

    def _start_next(self, tenant: str) -> None:
        if self._waiting[tenant] and self._running[tenant] < THREADS_PER_TENANT:
            self._running[tenant] += 1
            result, work = self._waiting[tenant].popitem(last=False)
            self._pool.submit(self._work, tenant, result, work)

    def _work(self, tenant: str, result: Future[T], work: Callable[[], T]) -> None:
        try:
            if result.set_running_or_notify_cancel():
                result.set_result(work())
        except BaseException as error:  # A panic in a library that is written in Rust is no `Exception`.
            result.set_exception(error)
        finally:
            with self._lock:
                self._running[tenant] -= 1
                self._start_next(tenant)
