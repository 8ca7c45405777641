"""One batch on the router that has its lease, from reading its input to its end."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, NamedTuple, TypeVar

from callgate_router.apis.serializer import Json
from callgate_router.batch.files import read_file
from callgate_router.batch.lines import LineRunner, unanswered
from callgate_router.batch.progress import SAVE_EVERY_S, Progress
from callgate_router.batch.requests import BatchRequest, read_requests
from callgate_router.batch.validation import (
    MAX_LINES,
    batch_error,
    too_many_requests,
    validate_input,
)
from callgate_router.core.times import now
from callgate_router.service.router import Router
from callgate_router.storage import batch_leases as leases
from callgate_router.storage.batch_leases import LeaseLost
from callgate_router.storage.batches import Batch, EndStatus
from callgate_router.storage.database import DatabaseUnavailable, Lane
from callgate_router.tenants.tenant import Tenant

T = TypeVar("T")
_HAND_BACK_TIMEOUT_S = 3


class _EarlyEnd(NamedTuple):
    """Why a batch ends before all its lines are answered."""

    status: EndStatus
    code: str
    message: str


_CANCELLED = _EarlyEnd("cancelled", "batch_cancelled", "The batch was cancelled.")
_EXPIRED = _EarlyEnd("expired", "batch_expired", "The batch's completion window has ended.")
_NO_TENANT = _EarlyEnd("failed", "tenant_removed", "The batch's tenant no longer exists.")


class BatchJob:
    """Runs a batch, while a second task saves its results, and so keeps its lease."""

    def __init__(self, router: Router, lane: Lane, batch: Batch) -> None:
        self._router = router
        self._lane = lane
        self._progress = Progress(lane, batch, router.config.retention)
        self._last_tenant = Tenant(batch.tenant, models=frozenset())
        self._owner_of_threads = Tenant(batch.tenant, in_background=True)

    async def run(self) -> None:
        """Return when the batch has ended or is another router's. Cancelling hands it back."""
        try:
            await self._run_to_end()
        except asyncio.CancelledError:
            await self._hand_back()
            raise

    async def _run_to_end(self) -> None:
        try:
            with NamedTemporaryFile(prefix="callgate-batch-") as input_file:
                async with asyncio.TaskGroup() as tasks:
                    saving = tasks.create_task(self._progress.keep_saving())
                    status, errors = await self._work_through(input_file)
                    saving.cancel()
            await self._progress.save_all()
            await self._progress.transact(partial(leases.end_batch, status=status, errors=errors))
        except* (LeaseLost, DatabaseUnavailable):
            pass  # A router takes it up again from its last saved result.

    @property
    def _batch(self) -> Batch:
        return self._progress.batch

    @property
    def _early_end(self) -> _EarlyEnd | None:
        if self._batch.status == "cancelling":
            return _CANCELLED
        if self._batch.expires <= now():
            return _EXPIRED
        if self._batch.tenant not in self._router.directory.tenants:
            return _NO_TENANT
        if error := self._progress.lack_of_room:
            return _EarlyEnd("failed", "storage_full", error.message)
        return None

    def _tenant(self) -> Tenant:
        """The tenant with any edits to it. If it is removed, the batch is about to end."""
        self._last_tenant = self._router.directory.tenants.get(
            self._batch.tenant, self._last_tenant
        )
        return self._last_tenant

    async def _work_through(self, input_file: IO[bytes]) -> tuple[EndStatus, list[Json]]:
        path = Path(input_file.name)
        if self._batch.started:
            await self._download(input_file)
        elif not self._early_end and (errors := await self._start(input_file)):
            return "failed", errors
        if not self._batch.started:
            return _as_result(self._early_end)
        self._progress.answered = await self._progress.transact(leases.answered_lines)
        await self._answer_until_early_end(path)
        early_end = self._early_end if len(self._progress.answered) < self._batch.total else None
        if early_end:
            async for request in self._unanswered_requests(path):
                result = unanswered(self._batch, request, early_end.code, early_end.message)
                self._progress.add(request.line, result)
        return _as_result(early_end)

    async def _start(self, input_file: IO[bytes]) -> list[Json]:
        """Check the input, and return its errors. With none, the batch is then in progress."""
        if await self._download(input_file) > MAX_LINES:
            return [too_many_requests()]
        validate = partial(validate_input, Path(input_file.name), self._batch.endpoint)
        total, errors = await self._in_thread(validate)
        if not errors:
            self._progress.batch = await self._progress.transact(
                partial(leases.start_batch, total=total)
            )
        return errors

    async def _download(self, input_file: IO[bytes]) -> int:
        """Copy the input to this machine's disk, and return how many lines it has."""
        lines = 0
        async for part in read_file(self._lane, self._batch.input_file_id):
            lines += part.count(b"\n")
            await self._in_thread(partial(input_file.write, part))
        await self._in_thread(input_file.flush)
        return lines

    async def _answer_until_early_end(self, path: Path) -> None:
        runner = LineRunner(self._router, self._batch, self._tenant, self._progress.add)
        async with asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(runner.run(self._unanswered_requests(path)))
            while not (answering.done() or self._early_end):
                await asyncio.wait([answering], timeout=SAVE_EVERY_S)
            answering.cancel()

    async def _unanswered_requests(self, path: Path) -> AsyncIterator[BatchRequest]:
        """Yield them no faster than results are saved, so that memory stays bounded."""
        requests = (
            each for each in read_requests(path) if each.line not in self._progress.answered
        )
        while request := await self._in_thread(partial(next, requests, None)):
            assert isinstance(request, BatchRequest), "the input has been validated"
            await self._progress.wait_for_room()
            yield request

    async def _hand_back(self) -> None:
        with suppress(TimeoutError, LeaseLost):
            async with asyncio.timeout(_HAND_BACK_TIMEOUT_S):
                await self._progress.save_all()
                await self._progress.transact(leases.release_batch)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await self._router.in_thread(self._owner_of_threads, work)


def _as_result(early_end: _EarlyEnd | None) -> tuple[EndStatus, list[Json]]:
    if not early_end:
        return "completed", []
    has_failed = early_end.status == "failed"
    return early_end.status, [batch_error(early_end.code, early_end.message)] if has_failed else []
