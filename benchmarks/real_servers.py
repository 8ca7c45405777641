"""This module starts `callgate serve` or `vllm serve` on a real vLLM engine, for benchmarks."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import urlopen

import psutil

from callgate_deployments.engines.selection import LOCAL_VLLM
from callgate_deployments.local.ports import free_ports

SERVERS = {"callgate": "Callgate", "vllm": "`vllm serve`"}  # Their names in tables.
_MODULES = {"callgate": "callgate", "vllm": "vllm.entrypoints.cli.main"}
_LOADING_TIMEOUT_S = 3600


@contextmanager
def serving(program, model, flags):
    """Start `program`, which is "callgate" or "vllm", and yield its URL once it is healthy."""
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", _MODULES[program], "serve", model, *flags]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    if program == "callgate":
        command += ["--engine", "vllm", "--stall-timeout-s", "600"]
    deadline = time.monotonic() + _LOADING_TIMEOUT_S
    with subprocess.Popen(command, stdout=sys.stderr, env=LOCAL_VLLM | dict(os.environ)) as server:
        try:
            while not _is_healthy(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"`{program} serve` did not start.")
                time.sleep(1)
            yield url
        finally:
            server.terminate()


def front_and_total_cpu_s(url):
    """The CPU time so far of the server at this URL: outside vLLM's engine, and in all."""
    port = url.rpartition(":")[2]
    [server] = [child for child in psutil.Process().children() if port in child.cmdline()]
    times = {each: sum(each.cpu_times()[:2]) for each in [server, *server.children(recursive=True)]}
    outside = [seconds for process, seconds in times.items() if "VLLM::" not in process.name()]
    return sum(outside), sum(times.values())


def _is_healthy(url):
    try:
        with urlopen(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False
