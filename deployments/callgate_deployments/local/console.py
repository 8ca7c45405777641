"""The pipe through which routers print their line for each request.

Ray would pass their standard error on too, but at several times the CPU of a request's record.
"""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from callgate_router.accounting.request_line import CONSOLE_VARIABLE

_READ_BYTES = 2**16  # All that a pipe holds, so that no line is cut.


def open_console_pipe(folder: Path) -> None:
    """Print what arrives from now on. Processes that are started later find the pipe."""
    path = folder / "console"
    os.mkfifo(path, 0o600)
    os.environ[CONSOLE_VARIABLE] = str(path)
    pipe = os.open(path, os.O_RDWR)  # As a writer too, so that it stays open between routers.
    threading.Thread(target=_copy_to_standard_error, args=(pipe,), daemon=True).start()


def _copy_to_standard_error(pipe: int) -> None:
    while lines := os.read(pipe, _READ_BYTES):
        with suppress(OSError):  # After a hang-up there is no terminal.
            os.write(sys.stderr.fileno(), lines)
