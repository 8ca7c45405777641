"""Sending usage logs to a cluster, a portion at a time."""

import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from callgate.cli.admin_client import AdminClient, print_json
from callgate.cli.terminal import harmless
from callgate_router.core.errors import ConfigError
from callgate_router.service.usage import ImportResult

_IS_RECORD = re.compile(r'"type":\s*"usage"')
_LINES_PER_REQUEST = 1000
_MAX_LINE_LENGTH = 30_000  # No record is as long.
_MAX_SHOWN_PROBLEMS = 20


def import_logs(client: AdminClient, paths: list[Path], as_json: bool) -> int:
    """Import every record that is valid. Return 1 if any is not, or a file has only other lines."""
    imported = already_there = 0
    problems = []
    for path in paths:
        lines = _record_lines(path)
        has_records = False
        while portion := dict(islice(lines, _LINES_PER_REQUEST)):
            has_records = True
            result = client.call(
                "POST", "usage/import", ImportResult, "\n".join(portion.values()).encode()
            )
            imported += result.imported
            already_there += result.already_there
            numbers = list(portion)
            for place, problem in result.invalid.items():
                problems.append(f"{path}, line {numbers[place - 1]}: {problem}")
        if not has_records and path.stat().st_size:
            problems.append(f"{path} has no usage record")
    for problem in problems[:_MAX_SHOWN_PROBLEMS]:
        print(f"callgate: {harmless(problem)}", file=sys.stderr)
    if as_json:
        print_json({"imported": imported, "already_there": already_there, "invalid": len(problems)})
    else:
        print(f"Imported: {imported}. Already there: {already_there}. Failed: {len(problems)}.")
    return 1 if problems else 0


def _record_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line that is meant as a record, with its number.

    A pod's log has other lines between the records, and may have a prefix on each.
    """
    open_file = gzip.open if path.suffix == ".gz" else open
    try:
        with open_file(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(file, 1):
                if _IS_RECORD.search(line):
                    yield number, line[max(0, line.find("{")) :].strip()[:_MAX_LINE_LENGTH]
    except (OSError, EOFError, zlib.error) as error:
        raise ConfigError(f"cannot read {path}: {error}") from None
