"""For a pod's preStop hook: `python -m callgate_deployments.drain SECONDS [PID]`.

It has Serve move this node's replicas away, and returns when they have finished their streams. Serve stops a
replica once its replacement runs, or when only `drain_timeout_s` of the SECONDS are left.
"""

import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil

_MARGIN_S = 30  # For Serve to notice.
_WITHOUT_HEAD_S = 60  # When the whole cluster is deleted, nobody will stop the replicas.


def drain(raylet: psutil.Process, seconds: float) -> None:
    flags = dict(word.partition("=")[::2] for word in raylet.cmdline())
    command = [sys.executable, "-m", "ray.scripts.scripts", "drain-node", "--address", flags["--gcs-address"]]
    command += ["--node-id", flags["--node_id"], "--deadline-remaining-seconds", str(max(1, int(seconds)))]
    subprocess.run([*command, "--reason", "DRAIN_NODE_REASON_PREEMPTION", "--reason-message", "stopping"], check=True)
    deadline = time.monotonic() + seconds + _MARGIN_S
    head_seen = time.monotonic()
    while _has_replicas(raylet) and time.monotonic() < min(deadline, head_seen + _WITHOUT_HEAD_S):
        time.sleep(1)
        host, _, port = flags["--gcs-address"].rpartition(":")
        with suppress(OSError), socket.create_connection((host.strip("[]"), int(port)), timeout=2):
            head_seen = time.monotonic()


def _has_replicas(raylet: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return any(map(_is_replica, raylet.children(recursive=True)))
    return False


def _is_replica(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return "".join(process.cmdline()).startswith("ray::ServeReplica")
    return False


if __name__ == "__main__":
    root = psutil.Process(int(sys.argv[2]) if len(sys.argv) > 2 else 1)  # In a pod, the first process started Ray.
    for each in root.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if each.name() == "raylet":
                drain(each, float(sys.argv[1]))
