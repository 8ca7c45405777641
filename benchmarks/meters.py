"""Meters of the work that processes do, each together with its descendants."""

import ctypes
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import psutil

_libc = ctypes.CDLL(None)
_PERF_ATTACHES_S = 0.5


def with_descendants(pids):
    roots = [psutil.Process(pid) for pid in pids]
    return {process.pid for root in roots for process in [root, *root.children(recursive=True)]}


def cpu_seconds(pids):
    """Return the CPU time that these processes and their descendants have taken so far.

    It reads their clocks, since psutil rounds the time of each process to 10 ms.
    """
    total = 0.0
    for pid in with_descendants(pids):
        clock = ctypes.c_int()
        with suppress(OSError):  # The process has just ended.
            if _libc.clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
                total += time.clock_gettime(clock.value)
    return total


def idle_cores(pids, seconds):
    """Wait for `seconds`, and return how many cores the processes kept busy meanwhile."""
    before = cpu_seconds(pids)
    time.sleep(seconds)
    return (cpu_seconds(pids) - before) / seconds


class CpuMeter:
    """Counts nanoseconds of CPU time, from when it is made until `stop`."""

    def __init__(self, pids):
        self._pids = pids
        self._before = cpu_seconds(pids)

    def stop(self):
        return (cpu_seconds(self._pids) - self._before) * 1e9


class PerfMeter:
    """Counts one of `perf stat`'s events, such as `instructions`, in the same way."""

    def __init__(self, event, pids):
        targets = ",".join(map(str, with_descendants(pids)))
        self._perf = subprocess.Popen(
            [*_perf_stat(event), "--pid", targets], stderr=subprocess.PIPE, text=True
        )
        time.sleep(_PERF_ATTACHES_S)

    @staticmethod
    def can_count(event):
        """Most virtual machines have no counter of instructions."""
        if not shutil.which("perf"):
            return False
        trial = subprocess.run([*_perf_stat(event), "true"], capture_output=True, text=True)
        return trial.stderr[:1].isdigit()

    def stop(self):
        self._perf.send_signal(signal.SIGINT)
        count = self._perf.communicate()[1].partition(",")[0]
        return 0.0 if count == "<not counted>" else float(count)  # None of them has run.


def _perf_stat(event):
    return ["perf", "stat", "--field-separator", ",", "--event", event]
