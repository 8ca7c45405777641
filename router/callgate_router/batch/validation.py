"""Checking a batch's input file before any of it runs, as OpenAI does."""

from pathlib import Path

from callgate_router.apis.serializer import Json
from callgate_router.batch.requests import BadLine, BatchRequest, read_requests

MAX_REQUESTS = 50_000
MAX_LINES = 4 * MAX_REQUESTS  # With the blank ones.
_MAX_ERRORS = 100
_MAX_ID_LENGTH = 512


def validate_input(path: Path, endpoint: str) -> tuple[int, list[Json]]:
    """Return the number of requests, and the errors for which the whole batch fails, if any."""
    total = 0
    errors = []
    for request in read_requests(path):
        total += 1
        if total > MAX_REQUESTS:
            return 0, [too_many_requests()]
        if problem := _problem_of(request, endpoint):
            errors.append(
                batch_error("invalid_line", f"Line {request.line}: {problem}", request.line)
            )
        if len(errors) == _MAX_ERRORS:
            break
    return total, errors if total else [batch_error("empty_file", "The file has no request.")]


def batch_error(code: str, message: str, line: int | None = None) -> Json:
    return {"code": code, "message": message, "line": line, "param": None}


def too_many_requests() -> Json:
    message = f"The file has more than {MAX_REQUESTS} requests, or {MAX_LINES} lines."
    return batch_error("too_many_requests", message)


def _problem_of(request: BatchRequest | BadLine, endpoint: str) -> str | None:
    if isinstance(request, BadLine):
        return request.problem
    if request.url != endpoint:
        return f"Its `url` is {request.url}, and the batch's `endpoint` is {endpoint}."
    if len(request.custom_id) > _MAX_ID_LENGTH:
        return f"Its `custom_id` is longer than {_MAX_ID_LENGTH} characters."
    return None
