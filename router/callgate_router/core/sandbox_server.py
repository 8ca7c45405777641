"""The processes behind a `Sandbox`: the fork server, and the workers that it forks.

Each ends when its socket closes, so none outlives the process that owns the sandbox.
"""

import gc
import os
import resource
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

_NICENESS = 5  # Streams come first.
# Far less than other threads have, so that what recurses deeply here is safe anywhere.
_STACK_BYTES = 2**20


def main() -> None:
    """Fork a worker for each socket that arrives on standard input."""
    os.nice(_NICENESS)
    control_socket = socket.socket(fileno=sys.stdin.fileno())
    with Connection(control_socket.dup().detach()) as connection:
        prepare = connection.recv()
    prepare()
    gc.freeze()  # A collection in a worker would copy the pages that it shares with this process.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the workers.
    while descriptors := socket.recv_fds(control_socket, bufsize=1, maxfds=1)[1]:
        with Connection(descriptors[0]) as connection:
            if os.fork() == 0:
                control_socket.close()
                _be_a_worker(connection)


def _be_a_worker(connection: Connection) -> None:
    _set_limit(resource.RLIMIT_CORE, 0)
    _set_limit(resource.RLIMIT_STACK, _STACK_BYTES)
    # Libraries print what they dislike in a client's input, which does not belong in the log.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    memory_at_start = psutil.Process().memory_info().vms
    with suppress(BaseException):
        connection.send("ready")
        while True:
            jobs, (cpu_s, memory_bytes) = connection.recv()
            _set_limit(resource.RLIMIT_AS, memory_at_start + memory_bytes)
            signal.setitimer(signal.ITIMER_PROF, cpu_s)  # Its signal kills the process.
            _run(jobs, connection)
            signal.setitimer(signal.ITIMER_PROF, 0)
            del jobs
    os._exit(0)


def _run(jobs: list[Callable[[], Any]], connection: Connection) -> None:
    """Send a result and an error for each job, up to the first that fails."""
    for job in jobs:
        try:
            connection.send((job(), None))
        except MemoryError:
            raise  # The budget is used up, so the worker ends.
        except Exception as error:
            error.add_note(f"In the sandbox:\n{traceback.format_exc()}")
            connection.send((None, error))
            return


def _set_limit(kind: int, limit: int) -> None:
    _, hard_limit = resource.getrlimit(kind)
    if hard_limit != resource.RLIM_INFINITY:
        limit = min(limit, hard_limit)
    resource.setrlimit(kind, (limit, hard_limit))


if __name__ == "__main__":
    main()
