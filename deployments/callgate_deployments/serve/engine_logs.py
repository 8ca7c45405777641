"""What an engine and its processes print, passed on to Callgate's log.

vLLM gives the size of its KV cache, and the reason why a model does not start, only in the output
of its child processes. Ray would leave that in a file on the node.
"""

import logging
import os
import re
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress

from callgate_deployments.engines.failures import root_cause
from callgate_deployments.serve.ray_internals import serve_log_handlers

logger = logging.getLogger(__name__)
logger.setLevel(logging.DEBUG)  # The engine has already chosen what to print.
# Without `json_log` there is no other handler, and the lines go only to Ray's own file.
logger.addHandler(logging.NullHandler())

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_LEVEL = re.compile(r"\b(DEBUG|INFO|WARNING|ERROR|CRITICAL)\b")
_KEPT_LINES = 2000
_MAX_LINE_LENGTH = 8192
_CATCH_UP_MARK = "\0"  # A line that tells the relay's reader that it has read all before it.
_CATCH_UP_TIMEOUT_S = 5
_STDOUT = 1
_STDERR = 2


@contextmanager
def relayed_output() -> Iterator[None]:
    """The block in which to load an engine. If loading fails, the error names the printed cause.

    The processes and log handlers that are made within it keep writing to the relay afterwards.
    """
    relay = _Relay()
    try:
        with _serve_log_kept_open(), relay.as_standard_output():
            yield
    except Exception:
        if cause := root_cause(relay.lines_so_far()):
            raise RuntimeError(f"The engine did not start.\n{cause}") from None
        raise


class _Relay:
    """A pipe, and a thread that copies its lines to Ray's file and to the logger."""

    def __init__(self) -> None:
        read_end, write_end = os.pipe()
        self._pipe = os.fdopen(write_end, "w", buffering=1, encoding="utf-8", errors="replace")
        self._ray_log = os.fdopen(os.dup(_STDERR), "w", buffering=1, encoding="utf-8")
        self._lines = deque[str](maxlen=_KEPT_LINES)
        self._caught_up = threading.Event()
        reader = threading.Thread(target=self._copy, args=(read_end,), name="engine-output")
        reader.daemon = True
        reader.start()

    @contextmanager
    def as_standard_output(self) -> Iterator[None]:
        """Send all output to the pipe within the block.

        Child processes inherit the descriptors, and Serve has replaced `sys.stdout` with an object
        of its own, so both must be changed.
        """
        originals = {descriptor: os.dup(descriptor) for descriptor in (_STDOUT, _STDERR)}
        try:
            for descriptor in originals:
                os.dup2(self._pipe.fileno(), descriptor)
            with redirect_stdout(self._pipe), redirect_stderr(self._pipe):
                yield
        finally:
            for descriptor, original in originals.items():
                os.dup2(original, descriptor)
                os.close(original)

    def lines_so_far(self) -> list[str]:
        self._pipe.write(f"\n{_CATCH_UP_MARK}\n")
        self._caught_up.wait(_CATCH_UP_TIMEOUT_S)
        return list(self._lines)

    def _copy(self, read_end: int) -> None:
        with open(read_end, encoding="utf-8", errors="replace") as pipe:
            while text := pipe.readline(_MAX_LINE_LENGTH):
                line = _COLOUR_CODE.sub("", text).rstrip()
                if line == _CATCH_UP_MARK:
                    self._caught_up.set()
                elif line:
                    self._pass_on(line)

    def _pass_on(self, line: str) -> None:
        self._lines.append(line)
        level_name = _LEVEL.search(line)
        level = logging.getLevelNamesMapping()[level_name[1]] if level_name else logging.INFO
        logger.log(level, "%s", line)
        # Even with a full disk the pipe must be read, or the engine would block on it.
        with suppress(OSError):
            self._ray_log.write(f"{line}\n")


@contextmanager
def _serve_log_kept_open() -> Iterator[None]:
    """Undo what vLLM's logging set-up does to Serve's log.

    It closes every handler in the process, and a closed `MemoryHandler` forgets its target. A
    Serve controller that restarts asks each replica for that target's path, and stops the replicas
    that fail to give it.
    """
    targets = {handler: handler.target for handler in serve_log_handlers()}
    try:
        yield
    finally:
        for handler, target in targets.items():
            handler.setTarget(target)
