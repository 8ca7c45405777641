"""Callgate's own log lines as JSON, each with the id of the request that caused it."""

import logging
from contextvars import ContextVar
from datetime import UTC, datetime
from logging.handlers import WatchedFileHandler

import msgspec

from callgate_router.errors import ConfigError

x_request_id: ContextVar[str | None] = ContextVar("x_request_id", default=None)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "type": "log",
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "x_request_id": x_request_id.get(),
            "message": super().format(record).encode(errors="backslashreplace").decode(),
        }
        return msgspec.json.encode(line).decode()


def log_as_json(path: str | None) -> None:
    if not path:
        return
    try:
        handler = WatchedFileHandler(path, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"json_log: cannot write {path}: {error.strerror}") from None
    handler.setFormatter(_JsonFormatter())
    for name in ("callgate_router", "callgate_deployments", "uvicorn"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
