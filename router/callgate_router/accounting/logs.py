"""Where Callgate's own log goes: to standard error, or to a file as lines of JSON."""

import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime
from logging.handlers import WatchedFileHandler

import msgspec

from callgate_router.core.errors import ConfigError

x_request_id: ContextVar[str | None] = ContextVar("x_request_id", default=None)
"""The `x-request-id` header of the request that the current task is handling."""

_LOGGER_NAMES = ("callgate_router", "callgate_deployments", "uvicorn")
# The layers that are left out report on edits and models, which `callgate serve` does itself.
_CONSOLE_LAYERS = ("http", "batch", "service", "replies", "accounting", "storage", "core")


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # A message may contain lone surrogates, which cannot be encoded as they are.
        message = super().format(record).encode(errors="backslashreplace").decode()
        line = {
            "type": "log",
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "x_request_id": x_request_id.get(),
            "message": message,
        }
        return msgspec.json.encode(line).decode()


def log_as_json(path: str | None) -> None:
    """Send this process's log to a file, as JSON. With no path, leave the log as it is."""
    if not path:
        return
    try:
        handler = WatchedFileHandler(path, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"json_log: cannot write {path}: {error.strerror}") from None
    handler.setFormatter(_JsonFormatter())
    for name in _LOGGER_NAMES:
        logger = logging.getLogger(name)
        logger.handlers = [handler]
        logger.propagate = False


def log_to_console() -> None:
    """Send a router's log to its process's standard error, which Ray passes on to the console.

    Serve has replaced `sys.stderr` with a log of its own, which drops these lines.
    """
    handler = logging.StreamHandler(sys.__stderr__)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    for layer in _CONSOLE_LAYERS:
        logging.getLogger(f"callgate_router.{layer}").handlers = [handler]
