"""Child processes for work on a client's input that may crash or never end.

A thread is not enough for such work: it cannot be stopped, and native code may hold the GIL.

A `Sandbox` starts one fork server (`sandbox_server.py`), which loads the libraries once. Workers
are forked from it, so replacing one that was killed takes milliseconds.
"""

import socket
import subprocess
import sys
import weakref
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from queue import Empty, Full, LifoQueue
from threading import Lock
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
_MAX_IDLE_WORKERS = 4


class Budget(NamedTuple):
    """What the jobs of one `Sandbox.run` may use together."""

    cpu_s: float
    memory_bytes: int


class Sandbox:
    """Runs jobs in worker processes, which are killed when they exceed a budget.

    Jobs and their results are pickled. `prepare` runs once, in the fork server, which starts when
    it is first needed. Every method blocks, and is safe in any thread.
    """

    def __init__(self, prepare: Callable[[], Any]) -> None:
        self._prepare = prepare
        self._server: subprocess.Popen[bytes] | None = None
        self._server_lock = Lock()
        self._idle_workers = LifoQueue[Connection](_MAX_IDLE_WORKERS)

    def run(self, jobs: Sequence[Callable[[], T]], budget: Budget) -> list[T]:
        """Run the jobs in order, and return the results of those that ended within the budget.

        If the list is shorter than `jobs`, the next job crashed or used up the budget. An exception
        that a job raises is raised here.
        """
        worker = self._take_worker()
        results: list[T] = []
        try:
            worker.send((jobs, tuple(budget)))
            for _ in jobs:
                result, error = worker.recv()
                if error:
                    self._put_back(worker)
                    raise error
                results.append(result)
        except (EOFError, ConnectionError):
            worker.close()
        else:
            self._put_back(worker)
        finally:
            error = None  # Its traceback has this frame, which would make a reference cycle.
        return results

    def start(self) -> None:
        """Start the fork server now, so that the first job need not wait for it."""
        self._put_back(self._take_worker())

    def _take_worker(self) -> Connection:
        while True:
            try:
                worker = self._idle_workers.get_nowait()
            except Empty:
                return self._fork_worker()
            if not worker.poll():  # An idle worker is readable only if it has died.
                return worker
            worker.close()

    def _put_back(self, worker: Connection) -> None:
        try:
            self._idle_workers.put_nowait(worker)
        except Full:
            worker.close()

    def _fork_worker(self) -> Connection:
        ours, theirs = socket.socketpair()
        with theirs, self._server_lock:
            if not self._server or self._server.poll() is not None:
                self._start_server()
            socket.send_fds(self._control_socket, [b"."], [theirs.fileno()])
        worker = Connection(ours.detach())
        try:
            worker.recv()  # Its greeting. Without one, its end would be blamed on the first job.
        except (EOFError, ConnectionError):
            raise RuntimeError("The sandbox did not start. Its error is in the log.") from None
        return worker

    def _start_server(self) -> None:
        self._control_socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", f"{__package__}.sandbox_server"]
            self._server = subprocess.Popen(command, stdin=theirs.fileno(), start_new_session=True)
        weakref.finalize(self, _stop_server, self._server, self._control_socket)
        with Connection(self._control_socket.dup().detach()) as connection:
            connection.send(self._prepare)


def _stop_server(server: subprocess.Popen[bytes], control_socket: socket.socket) -> None:
    control_socket.close()
    server.kill()
    server.wait()
