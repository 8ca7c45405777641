"""Running a batch's requests, many at a time."""

import asyncio
import logging
from collections.abc import Callable, Iterator

from callgate_router.apis.openai.errors import error_body
from callgate_router.batch.requests import BadLine, BatchRequest
from callgate_router.batch.results import ResultsFile
from callgate_router.core.errors import RequestError
from callgate_router.service.endpoints import answer
from callgate_router.service.router import Router
from callgate_router.tenants.caller import Caller

logger = logging.getLogger(__name__)

ProgressCallback = Callable[[int, str | None], None]
"""Takes the number of an input line that is finished, and its error message if it failed."""


async def run_batch(
    router: Router,
    requests: Iterator[BatchRequest | BadLine],
    results: ResultsFile,
    concurrency: int,
    on_progress: ProgressCallback,
) -> None:
    """Run the requests that `results` does not answer yet, `concurrency` of them at a time.

    Results are written in the order in which they finish.
    """

    async def worker() -> None:
        # The workers share one iterator, so each request goes to exactly one of them.
        for request in requests:
            if isinstance(request, BadLine):
                results.add_bad_line(request)
                on_progress(request.line, request.problem)
            elif request.custom_id not in results.answered_ids:
                status, body, error = await answer_line(router, request, Caller())
                results.add_response(request, status, body)
                on_progress(request.line, error.message if error else None)

    await asyncio.gather(*(worker() for _ in range(concurrency)))


async def answer_line(
    router: Router, request: BatchRequest, caller: Caller
) -> tuple[int, bytes, RequestError | None]:
    """Run one request. Return the status and the body of its response, and any error."""
    try:
        return 200, await answer(router, request.url, request.body, caller), None
    except RequestError as refusal:
        return refusal.status, error_body(refusal), refusal.with_traceback(None)
    except Exception:
        logger.exception("Line %d of a batch failed.", request.line)
        failure = RequestError("Callgate failed to handle the request.", status=500)
        return failure.status, error_body(failure), failure
