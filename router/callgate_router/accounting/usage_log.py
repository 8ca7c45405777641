"""The usage log, which has one line of JSON for each request and is fit for billing."""

import fcntl
import logging
import os
import sys
from collections import deque
from contextlib import suppress
from itertools import islice

import msgspec

from callgate_router.core.errors import ConfigError
from callgate_router.core.usage_record import UsageRecord

logger = logging.getLogger(__name__)

# It names a pipe that `callgate serve` prints from, since Serve has replaced `sys.stdout`.
STDOUT_VARIABLE = "CALLGATE_STDOUT"
_FILE_MODE = 0o640
_MAX_UNWRITTEN = 100_000  # About 40 MB.
_RECORDS_PER_WRITE = 2000


class UsageLog:
    """A writer of usage records to a file, or to standard output if there is no path.

    The file is opened anew for each write, and locked during it. It can therefore be rotated, and
    the routers on one node can share it.

    Records that cannot be written, as on a full disk, wait in memory until they can. In case the
    router ends first, each also goes to the router's own log.
    """

    def __init__(self, path: str | None) -> None:
        self.path = path
        self._unwritten = deque[bytes](maxlen=_MAX_UNWRITTEN)
        try:
            self._append(b"")  # Find out at start-up whether the file can be written.
        except OSError as error:
            raise ConfigError(f"usage_log: cannot write {path}: {error.strerror}") from None

    @property
    def unwritten_count(self) -> int:
        return len(self._unwritten)

    def add(self, record: UsageRecord) -> None:
        line = msgspec.json.encode(record) + b"\n"
        self._unwritten.append(line)
        try:
            self._write_oldest()
        except OSError as error:
            message = "Cannot write %s (%s), so the record is here: %s"
            logger.error(message, self.path, error.strerror, line.decode())

    def write_backlog(self) -> None:
        """Try again to write records that are waiting."""
        with suppress(OSError):
            if self._unwritten:
                self._write_oldest()

    def _write_oldest(self) -> None:
        lines = list(islice(self._unwritten, _RECORDS_PER_WRITE))
        self._append(b"".join(lines))
        for _ in lines:
            self._unwritten.popleft()

    def _append(self, lines: bytes) -> None:
        """Append all of these lines, or else none of them."""
        path = self.path or os.environ.get(STDOUT_VARIABLE)
        if not path:
            sys.stdout.write(lines.decode())
            sys.stdout.flush()
            return
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, _FILE_MODE)
        try:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            size_before = os.fstat(descriptor).st_size
            if size_before and lines and not _ends_with_newline(path, size_before):
                lines = b"\n" + lines  # A crash tore the last line. It must not spoil this one.
            _write_whole(descriptor, lines, size_before)
        finally:
            os.close(descriptor)


def _ends_with_newline(path: str, size: int) -> bool:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), 1, size - 1) in (b"\n", b"")
    return True  # The file may be one that can be written but not read.


def _write_whole(descriptor: int, data: bytes, size_before: int) -> None:
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    except OSError:
        with suppress(OSError):  # A pipe or a device cannot be cut.
            os.ftruncate(descriptor, size_before)
        raise
