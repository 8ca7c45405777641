"""Running the lines of one of a server's batches, in the slots that nobody else wants."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from itertools import count

from msgspec import Raw

from callgate_router.batch.requests import BatchRequest
from callgate_router.batch.result_lines import LineResponse, ResultLine
from callgate_router.batch.run import answer_line
from callgate_router.core.errors import NoReplica, QueueFull, RequestError
from callgate_router.service.router import Router
from callgate_router.storage.batch_leases import LineResult
from callgate_router.storage.batches import Batch
from callgate_router.tenants.caller import BatchLine, Caller
from callgate_router.tenants.tenant import Tenant

MAX_OPEN_CHOICES = 512
_MAX_OPEN_BYTES = 16 * 2**20  # Of the open lines. A longer one runs alone.
_RETRY_AFTER_S = 2
_MAX_FAILURES = 3
_LOOK_FOR_ROOM_EVERY_S = 1  # Replicas may have been added.


class LineRunner:
    """Runs enough lines at once to fill the model's slots. `tenant` gives it with any edits."""

    def __init__(
        self,
        router: Router,
        batch: Batch,
        tenant: Callable[[], Tenant],
        on_result: Callable[[int, LineResult], None],
    ) -> None:
        self._router = router
        self._batch = batch
        self._tenant = tenant
        self._on_result = on_result
        self._open_lines = self._open_choices = self._open_bytes = 0
        self._line_has_ended = asyncio.Event()

    async def run(self, requests: AsyncIterator[BatchRequest]) -> None:
        """Answer every request. Cancelling drops those that are open."""
        async with asyncio.TaskGroup() as tasks:
            async for request in requests:
                while not self._has_room_for(request):
                    self._line_has_ended.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_LOOK_FOR_ROOM_EVERY_S):
                            await self._line_has_ended.wait()
                self._count_as_open(request, +1)
                tasks.create_task(self._answer(request))

    def _count_as_open(self, request: BatchRequest, change: int) -> None:
        self._open_lines += change
        self._open_choices += change * request.choices
        self._open_bytes += change * len(request.body)

    def _has_room_for(self, request: BatchRequest) -> bool:
        tenant = self._tenant()
        return not self._open_lines or (
            self._open_lines < (tenant.limits.concurrent_requests or MAX_OPEN_CHOICES)
            and self._open_bytes + len(request.body) <= _MAX_OPEN_BYTES
            and self._open_choices < min(MAX_OPEN_CHOICES, self._slots_for(request, tenant))
        )

    def _slots_for(self, request: BatchRequest, tenant: Tenant) -> int:
        catalog = self._router.catalog
        try:
            running = catalog.main_model(catalog.resolve(request.model, tenant)).running
        except RequestError:
            return MAX_OPEN_CHOICES  # The line will be refused at once.
        return sum(each.model.config.expected_slots * count for each, count in running.items())

    async def _answer(self, request: BatchRequest) -> None:
        id = _line_id(self._batch, request)
        line = BatchLine(self._batch.id, request_id=f"req_{id}")
        failures = count(1)
        while True:
            caller = Caller(self._tenant().for_batches(), self._batch.key, batch_line=line)
            status, body, error = await answer_line(self._router, request, caller)
            if not (
                error and (_only_lacks_room(error) or _is_worth_retrying(error, next(failures)))
            ):
                break
            await asyncio.sleep(_RETRY_AFTER_S)
        response = LineResponse(status, line.request_id, Raw(body))
        result = ResultLine(f"batch_req_{id}", request.custom_id, response, error=None)
        self._on_result(request.line, LineResult(is_success=not error, text=result.encode()))
        self._count_as_open(request, -1)
        self._line_has_ended.set()


def unanswered(batch: Batch, request: BatchRequest, code: str, message: str) -> LineResult:
    """The result of a line that the batch has ended without."""
    result = ResultLine(
        id=f"batch_req_{_line_id(batch, request)}",
        custom_id=request.custom_id,
        response=None,
        error={"code": code, "message": message},
    )
    return LineResult(is_success=False, text=result.encode())


def _line_id(batch: Batch, request: BatchRequest) -> str:
    """Every try has this id, so its usage record replaces that of the try before."""
    return hashlib.sha256(f"{batch.id}:{request.line}".encode()).hexdigest()[:32]


def _only_lacks_room(error: RequestError) -> bool:
    return isinstance(error, QueueFull | NoReplica) or error.code == "server_stopping"


def _is_worth_retrying(error: RequestError, failures: int) -> bool:
    may_retry = error.code == "engine_unavailable" and "x-should-retry" not in error.headers
    return may_retry and failures < _MAX_FAILURES
