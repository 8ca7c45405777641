"""A batch's output, which is also the record of what need not run again."""

import fcntl
import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec import Raw, Struct

from callgate_router.batch.requests import BadLine, BatchRequest
from callgate_router.config.schema import Config
from callgate_router.errors import ConfigError

_OPENING = b'{"id":"batch_req_'


class _Response(Struct):
    status_code: int
    request_id: str
    body: Raw


class _Result(Struct):
    id: str
    custom_id: str | None
    response: _Response | None
    error: dict[str, Any] | None


class Results:
    def __init__(self, file: BinaryIO, ids: Mapping[str, str], done: set[str]) -> None:
        self.done = done  # The requests that an earlier run answered, by `custom_id`.
        self._file = file
        self._ids = ids

    def add(self, request: BatchRequest, status: int, body: bytes) -> None:
        response = _Response(status, f"req_{os.urandom(16).hex()}", Raw(body))
        self._write(_Result(self._ids[request.custom_id], request.custom_id, response, None))

    def add_bad(self, bad: BadLine) -> None:
        error = {"code": "invalid_line", "message": f"line {bad.line}: {bad.problem}", "line": bad.line}
        self._write(_Result(f"batch_req_{os.urandom(16).hex()}", bad.custom_id, None, error))

    def _write(self, result: _Result) -> None:
        self._file.write(msgspec.json.encode(result) + b"\n")
        self._file.flush()


def result_ids(digests: Mapping[str, bytes], config: Config) -> dict[str, str]:
    """The same for the same request to the same models, which is how a result is known to be its own."""
    models = msgspec.json.encode([(model.model, model.revision) for model in config.models])
    return {key: f"batch_req_{hashlib.sha256(digest + models).hexdigest()[:32]}" for key, digest in digests.items()}


@contextmanager
def open_results(path: Path, ids: Mapping[str, str]) -> Iterator[Results]:
    """Keep the answers that the file has, and drop its failures so that they run again. `ids` are by `custom_id`."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise ConfigError(f"{path} is not a regular file")
    draft = path.with_name(f".{path.name}.new")
    try:
        with path.open("a+b") as old:
            _lock(old, path)
            old.seek(0)
            answers = list(_answers(old, path, ids))
            with draft.open("wb") as new:
                _lock(new, path)
                old.seek(0)
                kept = {number for number, _ in answers}
                new.writelines(line.strip() + b"\n" for number, line in enumerate(old, 1) if number in kept)
                new.flush()
                os.fsync(new.fileno())
                draft.chmod(path.stat().st_mode)
                draft.replace(path)
                yield Results(new, ids, {custom_id for _, custom_id in answers})
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None


def _lock(file: BinaryIO, path: Path) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ConfigError(f"another batch is writing {path}") from None


def _answers(file: BinaryIO, path: Path, ids: Mapping[str, str]) -> Iterator[tuple[int, str]]:
    """The number and the `custom_id` of each line that is a success."""
    for number, line in enumerate(file, 1):
        try:
            result = msgspec.json.decode(line, type=_Result)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            interrupted = not line.endswith(b"\n") and _OPENING.startswith(line[: len(_OPENING)])
            if interrupted or not line.strip():
                continue
            raise ConfigError(f"{path} exists, and its line {number} is not a result of a batch") from None
        if result.custom_id and result.response and result.response.status_code == 200:
            if ids.get(result.custom_id, result.id) != result.id:
                raise ConfigError(
                    f"line {number} of {path} answers an earlier form of the request {result.custom_id!r}, "
                    "or is from another model: delete that line, or choose another file"
                )
            yield number, result.custom_id
