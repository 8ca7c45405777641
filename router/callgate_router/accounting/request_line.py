"""A usage record as one line for people, which routers print as each request ends."""

import os
from collections import Counter
from contextlib import suppress

from callgate_router.core.usage_record import UsageRecord

_STANDARD_ERROR = 2  # Serve has replaced `sys.stderr` with a log of its own.


def print_request_line(record: UsageRecord) -> None:
    """The line has no text from the client, so no client can forge another."""
    parts = [
        f"{record.time:%H:%M:%S} {record.id} {record.status} {record.tenant} {record.model or '-'}",
        f"{record.prompt_tokens} in ({record.cached_tokens} cached), {record.output_tokens} out",
        f"{record.seconds:.2f} s",
        record.error_code or record.finish_reason or record.outcome,
        *(f"{count} {outcome} call(s)" for outcome, count in Counter(record.calls).items()),
    ]
    with suppress(OSError):
        os.write(_STANDARD_ERROR, (" | ".join(parts) + "\n").encode())
