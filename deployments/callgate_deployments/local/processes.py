"""Keeping hold of every descendant process, and ending them all."""

import ctypes
import sys
import threading
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_S = 2
# Whoever starts processes holds this, so that they do not inherit a model's variables.
starting_processes = threading.Lock()


def adopt_orphans() -> None:
    """Make a descendant whose parent dies a child of this process, rather than of init."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_descendants() -> None:
    """Ask every descendant to end, and then kill those that are left."""
    end = psutil.Process.terminate
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                end(process)
        psutil.wait_procs(descendants, _GRACE_S)
        end = psutil.Process.kill
