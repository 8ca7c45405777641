"""The lines of a batch's results, in OpenAI's format."""

from typing import Any

import msgspec
from msgspec import Raw, Struct


class LineResponse(Struct):
    """What a request would have got over HTTP."""

    status_code: int
    request_id: str
    body: Raw


class ResultLine(Struct):
    """The result of one input line: a `response`, or an `error` if no request was made."""

    id: str
    custom_id: str | None
    response: LineResponse | None
    error: dict[str, Any] | None

    def encode(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"
