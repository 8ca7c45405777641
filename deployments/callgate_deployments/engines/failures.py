"""Finding why vLLM did not start, in what its processes printed.

vLLM's own exception only says "See root cause above".
"""

import re
from itertools import dropwhile

_FAILURE = "failed to start"
_LINE_PREFIX = re.compile(r"^(\(\S+ pid=\d+[^)]*\) *)*(ERROR [\d: -]+\[\S+\] )?")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\b[\w().]*(: |$)")
_POINTS_ELSEWHERE = re.compile(r"root cause", re.IGNORECASE)
_MAX_CAUSES = 5


def root_cause(lines: list[str]) -> str:
    """The distinct exceptions from the first failure on, or nothing if no process printed one."""
    causes: dict[str, None] = {}  # Used as a set that keeps its order.
    for line in dropwhile(lambda line: _FAILURE not in line, lines):
        text = _LINE_PREFIX.sub("", line)
        if _EXCEPTION.match(text) and not _POINTS_ELSEWHERE.search(text):
            causes[text] = None
    return "\n".join(list(causes)[:_MAX_CAUSES])
