"""Reading a batch's input file, which has one request on each line."""

import hashlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from callgate_parsers.core.spelling import suggest
from callgate_router.apis.body import MAX_BODY_BYTES, decode
from callgate_router.core.errors import ConfigError, RequestError
from callgate_router.service.endpoints import ENDPOINTS

_MAX_SHOWN_URL_LENGTH = 100
_LIST_FIELDS = ("prompt", "input", "documents", "items", "text_2", "data_2")


class _LineId(Struct):
    """The id of an input line. It is decoded first, so that an invalid line's result has it too."""

    custom_id: Annotated[str, Meta(min_length=1)]


class _InputLine(_LineId):
    url: str
    body: dict[str, Any]
    method: Literal["POST", "post"] = "POST"


class BatchRequest(Struct, frozen=True):
    """A valid line of the input. Its `body` is checked only when the request runs."""

    line: int  # Counted from 1.
    custom_id: str
    url: str
    body: bytes
    model: str | None  # The model that the body names.
    choices: int  # About how many slots it takes.

    @property
    def digest(self) -> bytes:
        """A hash of the request's content, which does not depend on its place in the file."""
        content = msgspec.json.encode((self.custom_id, self.url, msgspec.Raw(self.body)))
        return hashlib.sha256(content).digest()


class BadLine(Struct, frozen=True):
    """A line of the input that is not a valid request."""

    line: int  # Counted from 1.
    custom_id: str | None
    problem: str


def read_requests(path: Path) -> Iterator[BatchRequest | BadLine]:
    """Yield an item for each line that is not blank. A bad line does not stop the reading."""
    first_line_by_id: dict[bytes, int] = {}  # By its hash, since an id may be long.
    for number, line in enumerate(_read_lines(path), 1):
        if not line.strip():
            continue
        custom_id = None
        try:
            if len(line) > MAX_BODY_BYTES:
                raise RequestError(f"It is longer than {MAX_BODY_BYTES} bytes.")
            custom_id = decode(line, _LineId, "line").custom_id
            request = _parse_request(number, line)
            first_line = first_line_by_id.setdefault(_hash(custom_id), number)
            if first_line != number:
                raise RequestError(f"Its `custom_id` is that of line {first_line}.")
        except RequestError as error:
            yield BadLine(number, custom_id, error.message)
        else:
            yield request


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


def _parse_request(number: int, line: bytes) -> BatchRequest:
    fields = decode(line, _InputLine, "line")
    if fields.url not in ENDPOINTS:
        url = fields.url[:_MAX_SHOWN_URL_LENGTH]
        raise RequestError(f"`url` cannot be {url!r}{suggest(url, ENDPOINTS) or '.'}")
    model = fields.body.get("model")
    return BatchRequest(
        line=number,
        custom_id=fields.custom_id,
        url=fields.url,
        body=msgspec.json.encode(fields.body),
        model=model if isinstance(model, str) else None,
        choices=_count_choices(fields),
    )


def _count_choices(line: _InputLine) -> int:
    """`n` for each prompt or input. On the Responses API, `input` is one conversation."""
    lists = [] if line.url == "/v1/responses" else [line.body.get(name) for name in _LIST_FIELDS]
    # A list of numbers is one prompt, given as token ids.
    lengths = [
        len(each) for each in lists if isinstance(each, list) and each and type(each[0]) is not int
    ]
    n = line.body.get("n")
    return max(lengths, default=1) * (max(1, n) if isinstance(n, int) else 1)


def _read_lines(path: Path) -> Iterator[bytes]:
    """Yield the file's lines. One that is too long is cut to one byte over the limit."""
    if not path.is_file():
        raise ConfigError(f"there is no file {path}")
    read_limit = MAX_BODY_BYTES + 1
    with path.open("rb") as file:
        while line := file.readline(read_limit):
            is_too_long = len(line) > MAX_BODY_BYTES
            yield line if is_too_long else line.removeprefix(BOM_UTF8)
            while line and not line.endswith(b"\n"):  # Skip the rest of a line that was cut.
                line = file.readline(read_limit)
