"""Helm and kustomize against a real kube-apiserver. No operator and no kubelet runs."""

import json
import os
import ssl
import subprocess
from contextlib import ExitStack, suppress

import httpx
import pytest

from callgate_deployments.local.ports import free_ports
from callgate_router.config.keys import key_digest
from helm.generate.files import CHART, MANIFESTS, ROOT
from tests.helm.chart import EXAMPLES, Release, needs, run
from tests.released.releases import RELEASES
from tests.support.servers import wait_for

CRDS = ROOT.parent / "shared" / "crds"
pytestmark = [
    pytest.mark.slow,
    needs("helm", "etcd", "kube-apiserver", "kubectl", "openssl"),
    pytest.mark.skipif(not CRDS.is_dir(), reason="../shared/crds is absent"),
]


class Kubernetes:
    def __init__(self, folder, port):
        self.url = f"https://127.0.0.1:{port}"
        self.authority = folder / "apiserver.crt"
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "clusters": [
                {
                    "name": "c",
                    "cluster": {"server": self.url, "certificate-authority": str(self.authority)},
                }
            ],
            "users": [{"name": "c", "user": {"token": "token"}}],
        }
        (folder / "config").write_text(json.dumps(config))
        self._environment = os.environ | {"KUBECONFIG": str(folder / "config"), "HOME": str(folder)}

    def __call__(self, *command, input=""):
        return run(*command, input=input, env=self._environment)

    def is_ready(self):
        with suppress(OSError, httpx.TransportError):
            context = ssl.create_default_context(cafile=self.authority)
            return httpx.get(f"{self.url}/readyz", verify=context).is_success

    def serves_its_crds(self):
        with suppress(RuntimeError):  # kubectl fails on a CRD that has no conditions yet.
            return self("kubectl", "wait", "--for=condition=Established", "crd", "--all")

    def restricted_namespace(self, name):
        self("kubectl", "create", "namespace", name)
        self("kubectl", "label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
        self("kubectl", "-n", name, "create", "serviceaccount", "default")

    def admit_as_pods(self, namespace, templates):
        pods = [
            each
            | {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": each["metadata"] | {"name": f"pod{number}"},
            }
            for number, each in enumerate(templates)
        ]
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": pods})
        check_only = ["--dry-run=server", "--validate=strict"]
        self("kubectl", "-n", namespace, "create", *check_only, "-f", "-", input=text)

    def upgrade(self, namespace, example, chart=CHART, **values):
        command = ["helm", "upgrade", "--install", "-n", namespace, "r", chart]
        self(*command, "-f", example, "-f", "-", input=json.dumps(values))
        parts = [self("helm", "get", part, "-n", namespace, "r") for part in ("manifest", "hooks")]
        return Release("\n".join(parts))


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    port, *others = free_ports(3)
    etcd, peers = (f"http://127.0.0.1:{each}" for each in others)
    run("openssl", "genrsa", "-out", folder / "key", "2048")
    (folder / "tokens").write_text("token,admin,1,system:masters\n")
    commands = [
        f"etcd --data-dir etcd --unsafe-no-fsync --initial-cluster default={peers}"
        f" --listen-client-urls {etcd} --advertise-client-urls {etcd}"
        f" --listen-peer-urls {peers} --initial-advertise-peer-urls {peers}",
        f"kube-apiserver --etcd-servers {etcd} --secure-port {port} --cert-dir ."
        " --bind-address 127.0.0.1 --advertise-address 127.0.0.1"
        " --token-auth-file tokens --authorization-mode RBAC --endpoint-reconciler-type none"
        " --service-cluster-ip-range 10.0.0.0/24 --service-account-issuer test"
        " --service-account-key-file key --service-account-signing-key-file key",
    ]
    with ExitStack() as stack, (folder / "log").open("w") as log:
        for command in commands:
            process = stack.enter_context(
                subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log)
            )
            stack.callback(process.kill)
        cluster = Kubernetes(folder, port)
        wait_for(cluster.is_ready)
        cluster("kubectl", "apply", "--server-side", "-f", CRDS)
        wait_for(cluster.serves_its_crds)
        yield cluster


def pod_templates(release):
    deployments = [each["spec"] for each in release.of_kind("Deployment").values()]
    templates = [each["template"] for each in (*release.groups.values(), *deployments)]
    return [*templates, *release.of_kind("Pod").values()]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_installs_and_upgrades_and_its_pods_are_restricted(kubernetes, example):
    kubernetes.restricted_namespace(namespace := f"in-{example.stem}")
    before = kubernetes.upgrade(namespace, example)
    after = kubernetes.upgrade(namespace, example, stored_responses={"ttl_s": 60})
    assert after.args == before.args | {"stored_responses": {"ttl_s": 60}}
    assert after.groups == before.groups  # Or KubeRay would start a second cluster.
    assert after.of_kind("Secret") == before.of_kind("Secret")
    assert "ttl_s: 60" in kubernetes("kubectl", "-n", namespace, "get", "rayservice", "-o", "json")
    assert (
        kubernetes(
            "kubectl", "-n", namespace, "get", "podmonitor,prometheusrule", "-o", "name"
        ).count("\n")
        == 2
    )
    kubernetes.admit_as_pods(namespace, pod_templates(after))
    del (template := after.groups["routers"]["template"])["spec"]["securityContext"]
    with pytest.raises(RuntimeError, match="violates PodSecurity"):
        kubernetes.admit_as_pods(namespace, [template])


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_chart_upgrades_to_this_one(kubernetes, release):
    kubernetes.restricted_namespace(namespace := f"from-{release.name}")
    values = release / "helm" / "examples" / "tenants.yaml"
    before = kubernetes.upgrade(namespace, values, chart=release / "helm" / "chart.tgz")
    after = kubernetes.upgrade(namespace, values)
    models = before.applications["callgate"]["args"]["models"]
    assert (after.args["models"], len(after.applications)) == (models, len(models) + 1)
    assert after.of_kind("Secret") == before.of_kind("Secret")
    for name, group in before.groups.items():
        sizes = ("minReplicas", "maxReplicas", "rayStartParams")
        assert [after.groups[name].get(key) for key in sizes] == [group.get(key) for key in sizes]
        assert after.container(name)["resources"] == before.container(name)["resources"]
    stored = kubernetes("kubectl", "-n", namespace, "get", "rayservice", "-o", "json")
    assert ("callgate:build_model" in stored, "callgate:build_app" in stored) == (True, False)


def test_a_new_key_changes_nothing_but_its_secret(kubernetes):
    kubernetes.restricted_namespace("keys")
    before, after = (
        kubernetes.upgrade(
            "keys",
            CHART / "examples" / "one-gpu.yaml",
            tenants=[{"name": "a", "keys": [key_digest(key)]}],
        )
        for key in ("old", "new")
    )
    changed = [
        (each["kind"], each["metadata"]["name"])
        for each in after.objects
        if each not in before.objects
    ]
    assert changed == [("Secret", "r-callgate-tenants")]


def test_the_plain_manifests_apply(kubernetes):
    kubernetes.restricted_namespace("callgate")
    assert "rayservice.ray.io/callgate" in kubernetes(
        "kubectl", "apply", "--server-side", "-k", MANIFESTS
    )
    kubernetes.admit_as_pods(
        "callgate", pod_templates(Release(kubernetes("kubectl", "kustomize", MANIFESTS)))
    )
