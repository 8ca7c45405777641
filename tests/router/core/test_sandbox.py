"""Jobs in the sandbox: their results, their errors, and the budgets that end them."""

import ctypes
import os
import re
from functools import partial

import psutil
import pytest

from callgate_router.core.sandbox import Budget, Sandbox
from tests.support.servers import wait_for

BUDGET = Budget(cpu_s=0.3, memory_bytes=64 * 2**20)


@pytest.fixture(scope="module")
def sandbox():
    return Sandbox(prepare=os.getpid)


def test_jobs_run_in_order_in_one_other_process(sandbox):
    first, total, last = sandbox.run([os.getpid, partial(sum, [1, 2]), os.getpid], BUDGET)
    assert (total, first) == (3, last)
    assert first != os.getpid()
    assert sandbox.run([os.getpid], BUDGET) == [first]


@pytest.mark.parametrize(
    "job",
    [
        pytest.param(partial(re.match, "(a*)*b", "a" * 100), id="time"),
        pytest.param(partial(bytearray, 2**27), id="memory"),
        pytest.param(partial(ctypes.string_at, 1), id="crash"),
    ],
)
def test_a_job_that_exceeds_the_budget_ends_only_its_own_run(sandbox, job):
    assert sandbox.run([partial(abs, -1), job, partial(abs, -3)], BUDGET) == [1]
    assert sandbox.run([partial(abs, -4)], BUDGET) == [4]


def test_a_jobs_exception_is_raised_and_leaves_no_stale_result(sandbox):
    with pytest.raises(ValueError, match="invalid literal"):
        sandbox.run([partial(int, "x"), partial(abs, -2)], BUDGET)
    assert sandbox.run([partial(abs, -3)], BUDGET) == [3]


def test_processes_that_were_killed_are_replaced(sandbox):
    [worker_id] = sandbox.run([os.getpid], BUDGET)
    worker = psutil.Process(worker_id)
    processes = [worker, worker.parent()]
    for process in processes:
        process.kill()
    wait_for(lambda: all(map(has_ended, processes)))
    assert sandbox.run([partial(abs, -1)], BUDGET) == [1]


def test_no_process_outlives_its_sandbox():
    sandbox = Sandbox(prepare=os.getpid)
    processes = list(map(psutil.Process, sandbox.run([os.getpid, os.getppid], BUDGET)))
    del sandbox
    wait_for(lambda: all(map(has_ended, processes)))


def test_a_sandbox_that_cannot_start_does_not_blame_the_job():
    with pytest.raises(RuntimeError, match="did not start"):
        Sandbox(prepare=partial(int, "x")).run([os.getpid], BUDGET)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
