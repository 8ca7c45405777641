"""Threads for work that grows with what a client sent, so that it holds up no stream."""

import asyncio
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
THREADS = 32
THREADS_PER_TENANT = 3

_Queue = OrderedDict[Future[Any], Callable[[], Any]]  # Jobs that wait, by their result.


class InThread(Protocol):
    """Runs work in one of the threads of a tenant that is already chosen."""

    async def __call__(self, work: Callable[[], T], /) -> T: ...


class TenantThreadPool:
    """A thread pool of which no tenant can take more than a few threads.

    The thread that ends a job starts the tenant's next one itself. Leaving that to the event loop
    would delay it whenever the loop is busy with tokens.
    """

    def __init__(
        self, threads_per_tenant: int = THREADS_PER_TENANT, threads: int = THREADS
    ) -> None:
        self._threads_per_tenant = threads_per_tenant
        self._pool = ThreadPoolExecutor(threads, "tenants")
        self._waiting: defaultdict[str, _Queue] = defaultdict(OrderedDict)
        self._running = Counter[str]()
        self._lock = Lock()

    async def run(self, tenant: str, work: Callable[[], T]) -> T:
        """Run `work` in a thread, and give its result.

        Cancelling drops work that still waits. Work that has begun goes on, and keeps its thread.
        """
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
        if self._waiting[tenant] and self._running[tenant] < self._threads_per_tenant:
            self._running[tenant] += 1
            result, work = self._waiting[tenant].popitem(last=False)
            self._pool.submit(self._work, tenant, result, work)

    def _work(self, tenant: str, result: Future[T], work: Callable[[], T]) -> None:
        try:
            if result.set_running_or_notify_cancel():
                result.set_result(work())
        except BaseException as error:  # A panic in a Rust library is not an `Exception`.
            result.set_exception(error)
        finally:
            with self._lock:
                self._running[tenant] -= 1
                self._start_next(tenant)
