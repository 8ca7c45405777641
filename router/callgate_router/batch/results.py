"""The output file of `callgate batch`, which has one result on each line.

The file is also the batch's only record of progress. A batch that is run again keeps the
successful results that it finds there, and runs only the other requests.
"""

import fcntl
import hashlib
import os
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Raw

from callgate_router.accounting.request_accounting import new_request_id
from callgate_router.batch.requests import BadLine, BatchRequest
from callgate_router.batch.result_lines import LineResponse, ResultLine
from callgate_router.config.schema import Config
from callgate_router.core.errors import ConfigError

_RESULT_PREFIX = b'{"id":"batch_req_'  # How every line that Callgate writes begins.


class ResultsFile:
    """An output file that is open for new results. `open_results` makes one."""

    def __init__(self, file: BinaryIO, ids: Mapping[str, str], answered_ids: set[str]) -> None:
        # The `custom_id` of each request that an earlier run answered.
        self.answered_ids = answered_ids
        self._file = file
        self._result_ids = ids

    def add_response(self, request: BatchRequest, status: int, body: bytes) -> None:
        response = LineResponse(status, new_request_id(), Raw(body))
        self._write(
            ResultLine(self._result_ids[request.custom_id], request.custom_id, response, error=None)
        )

    def add_bad_line(self, bad_line: BadLine) -> None:
        error = {
            "code": "invalid_line",
            "message": f"line {bad_line.line}: {bad_line.problem}",
            "line": bad_line.line,
        }
        self._write(
            ResultLine(
                f"batch_req_{os.urandom(16).hex()}", bad_line.custom_id, response=None, error=error
            )
        )

    def _write(self, result: ResultLine) -> None:
        self._file.write(result.encode())
        self._file.flush()


def result_ids(digests: Mapping[str, bytes], config: Config) -> dict[str, str]:
    """Return the id of each request's result. Both it and `digests` are by `custom_id`.

    An id is a hash of the request and the configured models. A later run can therefore tell whether
    a result in the file answers the request as it is now.
    """
    models = msgspec.json.encode([(model.model, model.revision) for model in config.models])
    return {
        custom_id: f"batch_req_{hashlib.sha256(digest + models).hexdigest()[:32]}"
        for custom_id, digest in digests.items()
    }


@contextmanager
def open_results(path: Path, ids: Mapping[str, str]) -> Iterator[ResultsFile]:
    """Open and lock an output file, which need not exist. `ids` come from `result_ids`.

    The file's successful results are kept. Its failures are dropped, so that they run again. To
    survive a crash, this is done in a copy that then replaces the file.
    """
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise ConfigError(f"{path} is not a regular file")
    new_path = path.with_name(f".{path.name}.new")
    try:
        with path.open("a+b") as old_file:
            _lock(old_file, path)
            successes = _find_successes(old_file, path, ids)
            with new_path.open("wb") as new_file:
                _lock(new_file, path)
                _copy_lines(old_file, new_file, line_numbers=successes.keys())
                new_path.chmod(path.stat().st_mode)
                new_path.replace(path)
                yield ResultsFile(new_file, ids, answered_ids=set(successes.values()))
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None


def _lock(file: BinaryIO, path: Path) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ConfigError(f"another batch is writing {path}") from None


def _find_successes(file: BinaryIO, path: Path, ids: Mapping[str, str]) -> dict[int, str]:
    """Return the `custom_id` of each successful result in the file, by the number of its line."""
    successes = {}
    file.seek(0)
    for number, line in enumerate(file, 1):
        try:
            result = msgspec.json.decode(line, type=ResultLine)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            if not line.strip() or _is_partial_result(line):
                continue
            message = f"{path} exists, and its line {number} is not a result of a batch"
            raise ConfigError(message) from None
        if not (result.custom_id and result.response and result.response.status_code == 200):
            continue
        # The result of a request that the input no longer has is kept.
        if result.custom_id in ids and ids[result.custom_id] != result.id:
            raise ConfigError(
                f"line {number} of {path} answers an earlier form of the request "
                f"{result.custom_id!r}, or is from another model: "
                "delete that line, or choose another file"
            )
        successes[number] = result.custom_id
    return successes


def _is_partial_result(line: bytes) -> bool:
    """Return whether this is the start of a result that an interrupted run was writing."""
    return not line.endswith(b"\n") and _RESULT_PREFIX.startswith(line[: len(_RESULT_PREFIX)])


def _copy_lines(source: BinaryIO, target: BinaryIO, line_numbers: Container[int]) -> None:
    """Copy some lines of a file, and return once they are on the disk."""
    source.seek(0)
    for number, line in enumerate(source, 1):
        if number in line_numbers:
            target.write(line.strip() + b"\n")
    target.flush()
    os.fsync(target.fileno())
