"""Reading a batch's input. A bad line is a result of its own, and the lines after it are still read."""

import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from callgate_router.apis.body import MAX_BODY_BYTES, decode
from callgate_router.endpoints import ENDPOINTS
from callgate_router.errors import ConfigError, RequestError, suggest


class _Named(Struct):
    custom_id: Annotated[str, Meta(min_length=1)]


class _Line(_Named):
    url: str
    body: dict[str, Any]
    method: Literal["POST", "post"] = "POST"


class BatchRequest(Struct, frozen=True):
    line: int
    custom_id: str
    url: str
    body: bytes
    model: str | None

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(msgspec.json.encode((self.custom_id, self.url, msgspec.Raw(self.body)))).digest()


class BadLine(Struct, frozen=True):
    line: int
    custom_id: str | None
    problem: str


def read_requests(path: Path) -> Iterator[BatchRequest | BadLine]:
    first_lines: dict[str, int] = {}
    for number, line in enumerate(_lines(path), 1):
        if not line.strip():
            continue
        custom_id = None
        try:
            if len(line) > MAX_BODY_BYTES:
                raise RequestError(f"It is longer than {MAX_BODY_BYTES} bytes.")
            custom_id = decode(line, _Named, "line").custom_id
            request = _request(number, decode(line, _Line, "line"))
            if (first := first_lines.setdefault(custom_id, number)) != number:
                raise RequestError(f"Its `custom_id` is that of line {first}.")
        except RequestError as error:
            yield BadLine(number, custom_id, error.message)
        else:
            yield request


def _request(number: int, line: _Line) -> BatchRequest:
    if line.url not in ENDPOINTS:
        raise RequestError(f"`url` cannot be {line.url[:100]!r}{suggest(line.url[:100], ENDPOINTS) or '.'}")
    model = line.body.get("model")
    body = msgspec.json.encode(line.body)
    return BatchRequest(number, line.custom_id, line.url, body, model if isinstance(model, str) else None)


def _lines(path: Path) -> Iterator[bytes]:
    """Of a line that is too long, only enough is kept to show that."""
    if not path.is_file():
        raise ConfigError(f"there is no file {path}")
    with path.open("rb") as file:
        read = partial(file.readline, MAX_BODY_BYTES + 1)
        for line in iter(read, b""):
            yield line.removeprefix(b"\xef\xbb\xbf") if len(line) <= MAX_BODY_BYTES else line
            while line and not line.endswith(b"\n"):
                line = read()
