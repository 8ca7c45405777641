import asyncio
import gc
import threading
import weakref
from contextlib import suppress
from functools import partial

import pytest

from callgate_router.core.threads import THREADS_PER_TENANT, TenantThreadPool
from tests.support.servers import wait_for


class Prompt:
    def refuse(self):
        raise ValueError("no")


async def fill(threads, tenant, gate):
    begun = threading.Semaphore(0)
    jobs = [
        asyncio.create_task(threads.run(tenant, lambda: (begun.release(), gate.wait(20))))
        for _ in range(THREADS_PER_TENANT)
    ]
    assert all([await asyncio.to_thread(begun.acquire, timeout=20) for _ in jobs])
    return jobs


def test_jobs_that_wait_run_while_the_event_loop_is_busy():
    async def run():
        threads, gate, last = TenantThreadPool(), threading.Event(), threading.Event()
        jobs = await fill(threads, "a", gate)
        jobs += [asyncio.create_task(threads.run("a", work)) for work in [*[int] * 20, last.set]]
        await asyncio.sleep(0)
        gate.set()
        assert last.wait(20)
        await asyncio.gather(*jobs)

    asyncio.run(run())


def test_a_tenant_that_abandons_its_jobs_gains_no_thread_and_holds_up_nobody():
    async def run():
        threads, gate, ran = TenantThreadPool(), threading.Event(), threading.Event()
        for job in await fill(threads, "a", gate):
            job.cancel()
        await asyncio.sleep(0)
        late = asyncio.create_task(threads.run("a", ran.set))
        assert await threads.run("b", lambda: 7) == 7
        assert not await asyncio.to_thread(ran.wait, 0.1)
        gate.set()
        await late
        assert ran.is_set()

    asyncio.run(run())


def test_a_job_that_is_cancelled_while_it_waits_is_let_go_at_once():
    async def run():
        threads, gate, prompt = TenantThreadPool(), threading.Event(), Prompt()
        jobs = await fill(threads, "a", gate)
        waiting, held = asyncio.create_task(threads.run("a", prompt.refuse)), weakref.ref(prompt)
        await asyncio.sleep(0)
        waiting.cancel()
        await asyncio.wait([waiting])
        del prompt, waiting
        gc.collect()
        assert held() is None
        gate.set()
        await asyncio.gather(*jobs)

    asyncio.run(run())


def test_a_failure_reaches_the_caller_and_frees_the_thread():
    async def run():
        threads = TenantThreadPool()
        for _ in range(THREADS_PER_TENANT + 1):
            with pytest.raises(ValueError, match="no"):
                await asyncio.wait_for(threads.run("a", Prompt().refuse), 20)

    asyncio.run(run())


def test_a_failure_leaves_no_cycle_that_holds_its_prompt():
    async def run():
        prompt = Prompt()
        with suppress(ValueError):
            await TenantThreadPool().run("a", prompt.refuse)
        return weakref.ref(prompt)

    gc.disable()
    try:
        held = asyncio.run(run())
        wait_for(lambda: held() is None, 5)
    finally:
        gc.enable()


def test_a_busy_tenant_takes_turns_with_others_when_all_threads_are_taken():
    async def run():
        threads, gate, order = TenantThreadPool(1, threads=1), threading.Event(), []
        jobs = [asyncio.create_task(threads.run("a", partial(gate.wait, 20)))]
        jobs += [
            asyncio.create_task(threads.run(name[0], partial(order.append, name)))
            for name in ("a1", "a2", "b1", "b2")
        ]
        await asyncio.sleep(0)
        gate.set()
        await asyncio.gather(*jobs)
        assert order == ["b1", "a1", "b2", "a2"]

    asyncio.run(run())


def test_a_short_job_does_not_wait_for_its_tenants_long_one():
    async def run():
        threads, gate = TenantThreadPool(), threading.Event()
        works = [int, partial(gate.wait, 20), gate.set]
        assert await asyncio.gather(*(threads.run("a", work) for work in works)) == [0, True, None]

    asyncio.run(run())
