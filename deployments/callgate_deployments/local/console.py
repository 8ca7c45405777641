"""The console of `callgate serve`: the driver's log, and pipes for what routers print.

Routers print each request's line and usage record. Ray would pass that on too, but with a
prefix, and at several times the CPU of a record.
"""

import logging
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from callgate_router.accounting.request_line import STDERR_VARIABLE
from callgate_router.accounting.usage_log import STDOUT_VARIABLE

_READ_BYTES = 2**16  # All that a pipe holds, so that no line is cut.


def console_log() -> logging.Logger:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("callgate: %(message)s"))
    log = logging.Logger("console")
    log.addHandler(handler)
    return log


def open_console_pipes(folder: Path) -> None:
    """Print what arrives from now on. Processes that are started later find the pipes."""
    os.environ[STDOUT_VARIABLE] = _open_pipe(folder / "stdout", sys.stdout.fileno())
    os.environ[STDERR_VARIABLE] = _open_pipe(folder / "stderr", sys.stderr.fileno())


def _open_pipe(path: Path, target: int) -> str:
    os.mkfifo(path, 0o600)
    pipe = os.open(path, os.O_RDWR)  # As a writer too, so that it stays open between routers.
    threading.Thread(target=_copy, args=(pipe, target), daemon=True).start()
    return str(path)


def _copy(pipe: int, target: int) -> None:
    while lines := os.read(pipe, _READ_BYTES):
        with suppress(OSError):  # After a hang-up there is no terminal.
            os.write(target, lines)
