"""What a kubelet does for a Ray pod, with processes on loopback.

Each container is the first process of a PID namespace of its own, so /proc/1/fd/1, the stop hook
and signals work as they do in a pod. The pods share this machine's files and network, so each has
its own address and ports.
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from huggingface_hub import constants

from callgate_deployments.local.ports import free_ports
from tests.support.servers import FAKE_GPUS

# From before any test ran, since an engine in this process adds variables.
_INHERITED = dict(os.environ)
_UNSHARE = ["unshare", "--pid", "--fork", "--mount", "--uts", "--mount-proc", "--kill-child"]


def _has_namespaces():
    interfaces_up = [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup]
    is_isolated = interfaces_up == ["lo"]
    return is_isolated and subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0


# Ray's nodes listen on every interface here, as they do in pods.
needs_namespaces = pytest.mark.skipif(
    not _has_namespaces(), reason="needs the namespaces of scripts/loopback"
)


class Pod:
    def __init__(self, number, group, folder):
        self.group = group.get("groupName", "headgroup")
        self.name = f"{self.group}-{number}"
        self.spec = group["template"]["spec"]
        self.ip = "127.0.0.2" if self.group == "headgroup" else f"127.0.0.{10 + number}"
        self.is_deleted = False
        self.hook_status = None
        self._number = number
        self._folder = folder / self.name
        self._folder.mkdir()
        # Without this file in its home, Ray asks cloud metadata addresses where it runs.
        (self._folder / "ray_bootstrap_config.yaml").write_text("{}")
        self._containers = {}
        self._environments = {}

    @property
    def port_flags(self):
        """Those of `ray start`, which would be the same in every real pod."""
        metrics, agent = free_ports(2)
        first = 11_000 + 400 * self._number
        workers = {"min-worker-port": first, "max-worker-port": first + 399}
        return {
            "node-ip-address": self.ip,
            "metrics-export-port": metrics,
            "dashboard-agent-listen-port": agent,
        } | workers

    def start(self, container, command, variables):
        local = {
            "HOME": str(self._folder),
            "HF_HOME": constants.HF_HOME,
            "VLLM_CACHE_ROOT": str(Path.home() / ".cache" / "vllm"),
            "XDG_CACHE_HOME": str(Path.home() / ".cache"),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(FAKE_GPUS),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "OMP_NUM_THREADS": "1",
        }
        self._environments[container] = environment = _INHERITED | variables | local
        line = [*_UNSHARE, "bash", "-c", f"hostname localhost; {command}"]
        with (self._folder / f"{container}.log").open("a") as log:
            self._containers[container] = psutil.Popen(
                line,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
            )

    @property
    def log(self):
        return (self._folder / "ray.log").read_text(errors="replace")

    @property
    def is_running(self):
        return self._containers["ray"].poll() is None

    def processes(self, title):
        found = []
        with suppress(psutil.NoSuchProcess):
            for process in self._containers["ray"].children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if title in " ".join(process.cmdline()):
                        found.append(process)
        return found

    def stop(self):
        """The stop hook, SIGTERM, and SIGKILL once the grace period is over."""
        deadline = time.monotonic() + self.spec["terminationGracePeriodSeconds"]
        hook = self.spec["containers"][0].get("lifecycle", {}).get("preStop")
        if hook and (first := self._first_process("ray")):
            command = [
                "nsenter",
                "--target",
                str(first.pid),
                "--pid",
                "--mount",
                "--uts",
                *hook["exec"]["command"],
            ]
            self.hook_status = subprocess.run(command, env=self._environments["ray"]).returncode
        for first in filter(None, map(self._first_process, self._containers)):
            with suppress(psutil.NoSuchProcess):
                first.terminate()
        psutil.wait_procs(self._containers.values(), max(0, deadline - time.monotonic()))
        self.kill()

    def kill(self):
        for first in filter(None, map(self._first_process, self._containers)):
            with suppress(psutil.NoSuchProcess):
                first.kill()
        psutil.wait_procs(self._containers.values(), 30)

    def _first_process(self, container):
        with suppress(psutil.NoSuchProcess):
            return next(iter(self._containers[container].children()), None)
