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
                error_message = await _run_request(router, request, results)
                on_progress(request.line, error_message)

    await asyncio.gather(*(worker() for _ in range(concurrency)))


async def _run_request(router: Router, request: BatchRequest, results: ResultsFile) -> str | None:
    """Run one request and write its result. Return its error message if it failed."""
    try:
        body = await answer(router, request.url, request.body)
    except RequestError as refusal:
        error = refusal
    except Exception:
        logger.exception("Line %d failed.", request.line)
        error = RequestError("Callgate failed to handle the request.", status=500)
    else:
        results.add_response(request, 200, body)
        return None
    results.add_response(request, error.status, error_body(error))
    return error.message
