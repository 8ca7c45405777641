"""Answering a batch's requests, many at a time."""

import asyncio
import logging
from collections.abc import Callable, Iterator

from callgate_router.apis.openai.envelope import error_body
from callgate_router.batch.requests import BadLine, BatchRequest
from callgate_router.batch.results import Results
from callgate_router.endpoints import answer
from callgate_router.errors import RequestError
from callgate_router.router import Router

logger = logging.getLogger(__name__)

Report = Callable[[int, str | None], None]
"""Takes the number of a line that is done, and what was wrong with it."""


async def run_batch(
    router: Router, requests: Iterator[BatchRequest | BadLine], results: Results, at_once: int, report: Report
) -> None:
    async def work() -> None:
        for request in requests:
            if isinstance(request, BadLine):
                results.add_bad(request)
                report(request.line, request.problem)
            elif request.custom_id not in results.done:
                report(request.line, await _answer(router, request, results))

    await asyncio.gather(*(work() for _ in range(at_once)))


async def _answer(router: Router, request: BatchRequest, results: Results) -> str | None:
    try:
        body = await answer(router, request.url, request.body)
    except RequestError as refusal:
        error = refusal
    except Exception:
        logger.exception("Line %d failed.", request.line)
        error = RequestError("Callgate failed to handle the request.", status=500)
    else:
        results.add(request, 200, body)
        return None
    results.add(request, error.status, error_body(error))
    return error.message
