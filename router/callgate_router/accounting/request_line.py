"""A usage record as one line for people, which routers print as each request ends."""

import os
from collections import Counter
from contextlib import suppress

from callgate_router.core.usage_record import UsageRecord

STDERR_VARIABLE = "CALLGATE_STDERR"  # It names a pipe that `callgate serve` prints from.
_STANDARD_ERROR = 2  # Serve has replaced `sys.stderr` with a log of its own.


class RequestLines:
    """Prints to the console's pipe, or else to standard error. A full pipe drops lines."""

    def __init__(self) -> None:
        pipe = os.environ.get(STDERR_VARIABLE)
        self._descriptor = os.open(pipe, os.O_RDWR | os.O_NONBLOCK) if pipe else _STANDARD_ERROR

    def print(self, record: UsageRecord) -> None:
        with suppress(OSError):
            os.write(self._descriptor, _describe(record).encode())


def _describe(record: UsageRecord) -> str:
    """The line has no text from the client, so no client can forge another."""
    parts = [
        f"{record.time:%H:%M:%S} {record.id} {record.status} {record.tenant} {record.model or '-'}",
        f"{record.prompt_tokens} in ({record.cached_tokens} cached), {record.output_tokens} out",
        f"{record.seconds:.2f} s",
        record.error_code or record.finish_reason or record.outcome,
        *(f"{count} {outcome} call(s)" for outcome, count in Counter(record.calls).items()),
    ]
    return " | ".join(parts) + "\n"
