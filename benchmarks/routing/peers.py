"""This module starts each real router in front of fresh modelled workers."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.routing.workers import MODEL, REPLICAS
from callgate_deployments.local.environment import private_environment
from callgate_deployments.local.ports import free_ports
from tests.support.servers import Client, cluster, wait_for

ROUTERS = ("Callgate, cost", "Callgate, hash", "smg", "vllm-router", "Ray's prefix router")
# The difference in requests at which a peer gives up a cache hit. Their default, 64 or none, would
# never be reached, since a worker has about 6 requests.
IMBALANCE = 8
_FOLDER = Path.home() / ".cache" / "callgate" / "routers"


def install():
    """The peers get an environment of their own. Ray's router needs only pyarrow beside Ray."""
    subprocess.run([sys.executable, "-m", "venv", _FOLDER], check=True)
    pip = [_FOLDER / "bin" / "pip", "install", "--quiet"]
    subprocess.run([*pip, "smg==1.13.0", "vllm-router==0.1.17"], check=True)
    subprocess.run([*pip, "--upgrade", "--target", _FOLDER / "for-ray", "pyarrow"], check=True)


@contextmanager
def serving(router):
    """Yield the URL of one of the `ROUTERS`."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if router.startswith("Callgate"):
            yield _start_callgate(stack, folder, routing=router.split()[-1])
            return
        if not _FOLDER.is_dir():
            raise SystemExit("First run `python -m benchmarks.routing install-peers`.")
        is_ray = router.startswith("Ray")
        client = Client(_start_ray(stack, folder) if is_ray else _start_proxy(stack, router))
        wait_for(client.healthy, 600)
        body = {"model": "m", "prompt": "ready", "max_tokens": 1, "stream": True}
        wait_for(lambda: client.http.post("/v1/completions", json=body).is_success)
        yield client.url


def _start_callgate(stack, folder, routing):
    model = MODEL | {"replicas": REPLICAS, "routing": routing}
    config = {"models": [model], "database": "none", "log_requests": False, "state_dir": "state"}
    (folder / "callgate.yaml").write_text(json.dumps(config))
    server = stack.enter_context(cluster("--config", folder / "callgate.yaml"))
    server.log_is_wanted = False
    wait_for(
        lambda: len(server.http.get("/admin/status").json()["models"]["m"]["loads"]) == REPLICAS,
        600,
    )
    return server.url


def _start_ray(stack, folder):
    [port] = free_ports(1)
    environment = private_environment(folder)
    paths = [str(Path(__file__).parents[2]), str(_FOLDER / "for-ray"), os.getenv("PYTHONPATH", "")]
    environment["PYTHONPATH"] = os.pathsep.join(paths)
    (folder / ".cache").symlink_to(Path.home() / ".cache")  # The tests' model is found by HOME.
    command = [sys.executable, "-m", "benchmarks.routing.ray_peer", port, folder]
    stack.enter_context(_running(command, environment))
    return port


def _start_proxy(stack, program):
    port, metrics_port, *ports = free_ports(2 + REPLICAS)
    stack.enter_context(_running([sys.executable, "-m", "benchmarks.routing.workers", *ports]))
    wait_for(Client(ports[-1]).healthy, 120)
    command = [_FOLDER / "bin" / program, *(["launch"] if program == "smg" else [])]
    command += ["--host", "127.0.0.1", "--port", port, "--log-level", "error"]
    command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", metrics_port]
    command += ["--policy", "cache_aware", "--balance-abs-threshold", IMBALANCE]
    command += ["--worker-urls", *(f"http://127.0.0.1:{each}" for each in ports)]
    stack.enter_context(_running(command))
    return port


@contextmanager
def _running(command, environment=None):
    # A shell's background job ignores Ctrl-C. The process would inherit that, and never stop.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(list(map(str, command)), env=environment, stdout=sys.stderr) as process:
        try:
            yield
        finally:
            process.send_signal(signal.SIGINT)
