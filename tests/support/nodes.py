"""A local Ray cluster of several nodes, driven with Ray's own commands."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from callgate_deployments.local.environment import private_environment
from callgate_deployments.local.ports import free_ports
from callgate_deployments.serve.settings import FAST_PATH
from tests.support.servers import Client, wait_for

BIN = Path(sys.executable).parent


class Nodes:
    """A head and the nodes that are added to it.

    They have none of Serve's fast settings unless `env` does, to show that Callgate works without.
    """

    def __init__(self, folder, env):
        self.folder = folder
        self.processes = []
        gcs, dashboard, self.port = free_ports(3)
        self.address, self.dashboard = f"127.0.0.1:{gcs}", f"http://127.0.0.1:{dashboard}"
        self.environment = {
            key: value for key, value in private_environment(folder).items() if key not in FAST_PATH
        }
        self.environment |= env
        self._token = env.get("RAY_AUTH_TOKEN") or (folder / ".ray" / "auth_token").read_text()
        self._head = (
            f"--port={gcs}",
            f"--dashboard-port={dashboard}",
            f"--temp-dir={folder}",
            "--num-cpus=0",
        )

    def start(self):
        flags = [
            "--block",
            "--disable-usage-stats",
            "--object-store-memory=100000000",
            "--dashboard-agent-listen-port=0",
        ]
        self._start(BIN / "ray", "start", "--head", *flags, *self._head)

    def add(self, gpus=0, accelerator=None, cpus=2, resources=None, env=None):
        resources = {f"accelerator_type:{accelerator}": 1} if accelerator else resources or {}
        node = {
            "gcs_address": self.address,
            "num_cpus": cpus,
            "num_gpus": gpus,
            "resources": resources,
        }
        self._start(
            sys.executable,
            "-P",
            Path(__file__).with_name("worker_node.py"),
            json.dumps(node),
            env=env,
        )
        return self.processes[-1]

    def _start(self, *command, env=None):
        log = self.folder / f"node{len(self.processes)}.log"
        with log.open("w") as file:
            process = psutil.Popen(
                command, env=self.environment | (env or {}), stdout=file, stderr=file
            )
        self.processes.append(process)
        wait_for(
            lambda: "Ray runtime started" in log.read_text() or process.poll() is not None, 120
        )
        assert process.poll() is None, log.read_text()

    def run(self, program, *words):
        result = subprocess.run(
            [BIN / program, *words], env=self.environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    def deploy(self, args):
        application = {"name": "callgate", "import_path": "callgate:build_app", "args": args}
        options = {
            "proxy_location": "HeadOnly",
            "http_options": {"host": "127.0.0.1", "port": self.port},
        }
        return self.deploy_config(options | {"applications": [application]})

    def deploy_config(self, config):
        hook = {"worker_process_setup_hook": "callgate_deployments.local.worker_setup.adjust_serve"}
        for application in config["applications"]:
            application["runtime_env"] = hook
        (self.folder / "serve.yaml").write_text(json.dumps(config))
        self.run("serve", "deploy", self.folder / "serve.yaml", "--address", self.dashboard)
        client = Client(self.port)
        wait_for(client.healthy, 300)
        return client

    def replicas(self, deployment):
        """The pids of those that run."""
        found = wait_for(lambda: self._deployments().get(deployment))["replicas"]
        return [replica["pid"] for replica in found if replica["state"] == "RUNNING"]

    def _deployments(self):
        """Those of all applications. One that is being built has none."""
        time.sleep(0.5)  # Callers poll, and the answer is costly.
        token = {"authorization": f"Bearer {self._token}"}
        response = httpx.get(
            f"{self.dashboard}/api/serve/applications/", headers=token, timeout=60, verify=False
        )
        applications = response.json()["applications"].values()
        return {name: each for app in applications for name, each in app["deployments"].items()}

    def list(self, kind):
        return json.loads(
            self.run("ray", "list", kind, "--detail", "--format=json", "--address", self.dashboard)
        )


@contextmanager
def nodes(env=None):
    with tempfile.TemporaryDirectory(
        prefix="nodes-", dir="/tmp", ignore_cleanup_errors=True
    ) as folder:
        cluster = Nodes(Path(folder), env or {})
        try:
            cluster.start()
            yield cluster
        finally:
            kill(*(node for node in cluster.processes if node.poll() is None))


def kill(*nodes):
    started = [each for node in nodes for each in (node, *node.children(recursive=True))]
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(started, 10)
