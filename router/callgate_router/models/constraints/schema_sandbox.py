"""The sandbox in which the router compiles and applies clients' schemas."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import TypeVar

from callgate_router.core.sandbox import Budget, Sandbox
from callgate_router.core.threads import TenantThreadPool

T = TypeVar("T")
_MEMORY_BYTES = 192 * 2**20


def _import_jobs() -> None:
    for module in ("grammars", "validation"):
        import_module(f"{__package__}.{module}")


_sandbox = Sandbox(prepare=_import_jobs)
# These threads only wait for the sandbox. They are not those that build prompts, so that the end
# of a call never waits behind a long prompt.
_threads = TenantThreadPool()


async def start_sandbox() -> None:
    """Start the sandbox ahead of the first request that needs it."""
    await asyncio.to_thread(_sandbox.start)


async def run_in_sandbox(tenant: str, jobs: Sequence[Callable[[], T]], cpu_s: float) -> list[T]:
    """Run a tenant's jobs as `Sandbox.run` does: those that exceed the budget give no result."""
    return await _threads.run(tenant, partial(_sandbox.run, jobs, Budget(cpu_s, _MEMORY_BYTES)))
