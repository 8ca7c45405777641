"""A stand-in for the KubeRay operator and the API server, around Ray's real autoscaler.

It runs a rendered release with the commands of KubeRay 1.7. It has no Services, DNS or network
policies.
"""

import itertools
import json
import ssl
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from callgate_deployments.local.ports import free_ports
from tests.helm.pods import Pod
from tests.support.certificates import self_signed
from tests.support.servers import Client, wait_for
from tests.support.tenants import valkey


class Operator:
    def __init__(self, release, folder, store):
        self.pods = []
        self.past_pods = []
        self._release, self._folder, self._store = release, folder, store
        self._numbers = itertools.count()
        self._certificate = self_signed(folder)
        self._gcs_port, dashboard_port, api_port, self.metrics_port, self.engines_metrics_port = (
            free_ports(5)
        )
        self._head_flags = {
            "port": self._gcs_port,
            "dashboard-port": dashboard_port,
            "temp-dir": folder / "r",
        }
        self.client = Client(api_port)
        self._cluster = _with_defaults(release.spec("RayService")["rayClusterConfig"])
        self._token = release.secret("callgate-ray", "auth_token")
        self._dashboard = httpx.Client(
            base_url=f"http://127.0.0.2:{dashboard_port}",
            headers={"authorization": f"Bearer {self._token}"},
        )
        self._api = _api_server(self, self._certificate)

    def group(self, name):
        return [pod for pod in self.pods if pod.group == name]

    def processes(self, title):
        return [process for pod in list(self.pods) for process in pod.processes(title)]

    def replica_states(self, deployment):
        """There are none while Serve cannot be asked."""
        return [
            replica["state"]
            for application in (self._applications() or {}).values()
            for replica in application["deployments"].get(deployment, {}).get("replicas", [])
        ]

    def evict(self, pod):
        def stop():
            pod.stop()
            self.pods.remove(pod)

        if not pod.is_deleted:
            pod.is_deleted = True
            threading.Thread(target=stop, daemon=True).start()

    def reconcile(self):
        for pod in list(self.pods):
            if not pod.is_running:
                self.evict(pod)
        if not self.group("headgroup"):
            self._create(self._cluster["headGroupSpec"])
        if (applications := self._applications()) == {}:
            self._dashboard.put("/api/serve/applications/", json=self._serve_config(), timeout=120)
        for group in self._cluster["workerGroupSpecs"]:
            to_delete = group["scaleStrategy"].get("workersToDelete", [])
            # As in KubeRay, a pod that is stopping still counts.
            pods = self.group(group["groupName"])
            for pod in pods:
                if pod.name in to_delete:
                    self.evict(pod)
            wanted = min(max(group["replicas"], group["minReplicas"]), group["maxReplicas"])
            # The head must be up. Pods start one at a time, since they share a temporary folder.
            if applications is not None and sum(pod.name not in to_delete for pod in pods) < wanted:
                self._create(group)

    def close(self):
        self._api.shutdown()
        for pod in list(self.pods):
            pod.kill()
        for pod in self.past_pods:
            print(f"The log of {pod.name}:\n{pod.log[-20_000:]}")

    def get(self, path):
        """The body of the API server's answer."""
        last = path.partition("?")[0].rpartition("/")[2]
        pods = {pod.name: _as_json(pod) for pod in list(self.pods)}
        if last == "pods":
            return {"metadata": {"resourceVersion": "1"}, "items": list(pods.values())}
        cluster = {
            "metadata": {"name": "c", "namespace": "ns", "resourceVersion": "1"},
            "spec": self._cluster,
        }
        return pods.get(last, cluster)

    def patch(self, changes):
        for change in changes:
            *_, index, key = change["path"].split("/")
            self._cluster["workerGroupSpecs"][int(index)][key] = change["value"]

    def _applications(self):
        with suppress(httpx.HTTPError):
            return (
                self._dashboard.get("/api/serve/applications/", timeout=20)
                .raise_for_status()
                .json()["applications"]
            )

    def _serve_config(self):
        """Only what belongs to a pod's own files and ports is replaced."""
        config, tenants = self._release.serve_config, self._folder / "tenants.yaml"
        tenants.write_text(self._release.secret("callgate-tenants", "tenants.yaml"))
        ports = {
            "metrics_port": self.metrics_port,
            "engines_metrics_port": self.engines_metrics_port,
        }
        for application in config["applications"]:
            application["args"] |= ports
        args = config["applications"][0]["args"]
        args["tenants_file"] = str(tenants)
        args["router"]["listen"]["port"] = self.client.port
        return config

    def _create(self, group):
        pod, head = Pod(next(self._numbers), group, self._folder), f"127.0.0.2:{self._gcs_port}"
        variables = self._release.environment(pod.spec["containers"][0])
        variables |= {
            "RAY_CLUSTER_NAME": "c",
            "RAY_CLUSTER_NAMESPACE": "ns",
            "CALLGATE_STORE": self._store.url,
        }
        variables |= {"RAY_CLOUD_INSTANCE_ID": pod.name, "RAY_NODE_TYPE_NAME": pod.group}
        flags = group["rayStartParams"] | pod.port_flags
        if pod.group == "headgroup":
            self._start_head(pod, flags | self._head_flags, variables)
        else:
            pod.start("ray", _ray("start --block", flags | {"address": head}), variables)
        self.pods.append(pod)
        self.past_pods.append(pod)

    def _start_head(self, pod, flags, variables):
        variables["RAY_enable_autoscaler_v2"] = "true"
        if "gcsFaultToleranceOptions" in self._cluster:
            flags["redis-password"] = self._release.secret("callgate-valkey", "password")
            variables["RAY_REDIS_ADDRESS"] = httpx.URL(self._store.url).netloc.decode()
            variables["RAY_external_storage_namespace"] = "uid"
        pod.start(
            "ray",
            _ray("start --block --head --no-monitor", flags | {"dashboard-host": pod.ip}),
            variables,
        )
        certificate, key = map(str, self._certificate)
        sidecar = {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT_HTTPS": str(self._api.server_port),
            "KUBERAY_CRD_VER": "v1",
            "RAY_KUBERAY_CA_CERT_PATH": certificate,
            "RAY_KUBERAY_CLIENT_CERT_PATH": certificate,
            "RAY_KUBERAY_CLIENT_KEY_PATH": key,
            "RAY_HEAD_POD_NAME": pod.name,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self._token,
        }
        names = {
            "cluster-name": "c",
            "cluster-namespace": "ns",
            "gcs-address": f"{pod.ip}:{self._gcs_port}",
        }
        pod.start("autoscaler", _ray("kuberay-autoscaler", names), sidecar)


def _ray(command, flags):
    return f"exec ray {command} " + " ".join(f"--{name}={value}" for name, value in flags.items())


def _with_defaults(cluster):
    """As the CRD and the API server would store it."""
    for group in cluster["workerGroupSpecs"]:
        group |= {"replicas": 0, "numOfHosts": 1, "scaleStrategy": {}}
        for amounts in group["template"]["spec"]["containers"][0]["resources"].values():
            amounts |= {name: str(amount) for name, amount in amounts.items()}
    cluster["autoscalerOptions"]["idleTimeoutSeconds"] = 20  # The default is a minute.
    return cluster


def _as_json(pod):
    kind = "head" if pod.group == "headgroup" else "worker"
    labels = {"ray.io/cluster": "c", "ray.io/group": pod.group, "ray.io/node-type": kind}
    metadata = {"name": pod.name, "labels": labels, "resourceVersion": "1"}
    if pod.is_deleted:
        metadata["deletionTimestamp"] = "now"
    status = {"podIP": pod.ip, "containerStatuses": [{"name": "ray", "state": {"running": {}}}]}
    return {"metadata": metadata, "spec": pod.spec, "status": status}


def _api_server(operator, certificate):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(operator.get(self.path)).encode())

        def do_PATCH(self):
            operator.patch(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.do_GET()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


@contextmanager
def installed(release):
    """Gives the operator once a router answers. Engines may still be loading."""
    with ExitStack() as stack:
        # Ray's sockets are in this folder, and a socket's path must be short.
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="k-", dir="/tmp", ignore_cleanup_errors=True)
        )
        store = stack.enter_context(valkey(release.secret("callgate-valkey", "password")))
        operator, stopped = Operator(release, Path(folder), store), threading.Event()
        stack.callback(operator.close)

        def run():
            while not stopped.wait(2):
                with suppress(httpx.HTTPError):
                    operator.reconcile()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stopped.set)
        wait_for(lambda: operator.client.healthy("/health/router"), 400)
        yield operator
