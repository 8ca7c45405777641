"""Threads for work that grows with what a client sent, so that it holds up no stream."""

import asyncio
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Lock
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")
THREADS = 32
THREADS_PER_TENANT = 3
_STUCK_AFTER_S = 0.01


class InThread(Protocol):
    """Runs work in one of the threads of a tenant that is already chosen."""

    async def __call__(self, work: Callable[[], T], /) -> T: ...


class _Job(Generic[T]):
    """Work that an event loop waits for, and that a thread carries out."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        # An error that stayed here would make a cycle with its traceback, and hold the prompt.
        self._errors: list[BaseException] = []

    async def result(self) -> T:
        await self._done
        if self._errors:
            raise self._errors.pop()
        return self._value

    def carry_out(self) -> None:
        if self._done.cancelled():
            return
        try:
            self._value = self._work()
        except BaseException as error:  # A panic in a Rust library is not an `Exception`.
            self._errors.append(error)
        with suppress(RuntimeError):  # The event loop has closed.
            self._done.get_loop().call_soon_threadsafe(self._report)

    def _report(self) -> None:
        if self._done.cancelled():
            self._errors.clear()
        else:
            self._done.set_result(None)


class TenantThreadPool:
    """A thread pool of which no tenant can take more than a few threads.

    A tenant's worker takes its next job itself. Leaving that to the event loop would delay it
    whenever the loop is busy with tokens. A further worker starts only if the tenant's queue is
    stuck behind a long job, since for short ones it would only fight over the GIL.
    """

    def __init__(
        self, threads_per_tenant: int = THREADS_PER_TENANT, threads: int = THREADS
    ) -> None:
        self._threads_per_tenant = threads_per_tenant
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads, "tenants")
        self._waiting = defaultdict[str, OrderedDict[_Job[Any], None]](OrderedDict)
        self._workers = Counter[str]()  # They run, or wait for one of the threads.
        self._lock = Lock()

    async def run(self, tenant: str, work: Callable[[], T]) -> T:
        """Run `work` in a thread, and give its result.

        Cancelling drops work that still waits. Work that has begun goes on, and keeps its thread.
        """
        job = _Job(work)
        with self._lock:
            waiting = self._waiting[tenant]
            if not self._workers[tenant]:
                self._add_worker(tenant, job)
            else:
                waiting[job] = None
                if len(waiting) == 1:
                    self._watch_queue(tenant)
        try:
            return await job.result()
        finally:
            with self._lock:
                waiting.pop(job, None)

    def _add_worker(self, tenant: str, job: _Job[Any]) -> None:
        self._workers[tenant] += 1
        self._pool.submit(self._work_for, tenant, job)

    def _watch_queue(self, tenant: str) -> None:
        waiting = self._waiting[tenant]
        if not waiting or self._workers[tenant] == self._threads_per_tenant:
            return
        oldest = next(iter(waiting))

        def look_again() -> None:
            with self._lock:
                if oldest in waiting and self._workers[tenant] < self._threads_per_tenant:
                    del waiting[oldest]
                    self._add_worker(tenant, oldest)
                self._watch_queue(tenant)

        asyncio.get_running_loop().call_later(_STUCK_AFTER_S, look_again)

    def _work_for(self, tenant: str, job: _Job[Any]) -> None:
        while True:
            job.carry_out()
            with self._lock:
                if not self._waiting[tenant]:
                    self._workers[tenant] -= 1
                    return
                job, _ = self._waiting[tenant].popitem(last=False)
                if self._workers.total() > self._threads:  # Another worker's turn has come.
                    self._pool.submit(self._work_for, tenant, job)
                    return
