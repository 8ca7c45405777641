"""One line of JSON for each request, fit for billing. It has no text of a prompt and no key."""

import logging
import os
import sys
from datetime import datetime
from typing import Literal

import msgspec

from callgate_router.errors import ConfigError

logger = logging.getLogger(__name__)

Outcome = Literal["ok", "cancelled", "refused", "failed"]


class UsageRecord(msgspec.Struct, frozen=True, kw_only=True, tag_field="type", tag="usage"):
    version: int = 1
    id: str
    x_request_id: str | None
    time: datetime
    tenant: str
    model: str
    outcome: Outcome
    status: int
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    seconds: float
    replicas: list[str]


class UsageLog:
    """The file is opened for each record, so it can be rotated, and routers on one node can share it."""

    def __init__(self, path: str | None) -> None:
        self.path = path
        try:
            self._write(b"")
        except OSError as error:
            raise ConfigError(f"usage_log: cannot write {path}: {error.strerror}") from None

    def add(self, record: UsageRecord) -> None:
        line = msgspec.json.encode(record) + b"\n"
        try:
            self._write(line)
        except OSError as error:
            logger.error("Cannot write %s (%s), so the record is here: %s", self.path, error.strerror, line.decode())

    def _write(self, line: bytes) -> None:
        if not self.path:
            sys.stdout.write(line.decode())
            sys.stdout.flush()
            return
        file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o640)
        try:
            os.write(file, line)
        finally:
            os.close(file)
