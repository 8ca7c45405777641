"""`helm upgrade` on a local Ray: Serve is given each rendered configuration, as KubeRay does it.

The tests share one cluster and run in order.
"""

import json
from pathlib import Path

import psutil
import pytest

from callgate_deployments.local.ports import free_ports
from tests.helm.chart import needs, render
from tests.support.models import SMALL
from tests.support.nodes import nodes
from tests.support.servers import Client, wait_for
from tests.support.updates import (
    ask,
    listed,
    marked_template,
    probe_length,
    prod,
    replicas_of,
    roll_out,
    status,
    wait_on_every_router,
)

pytestmark = [pytest.mark.slow, needs("helm")]


def replaying(name, text="one"):
    script = json.dumps({"match": "", "text": f"{text} " * 20})
    return {
        "name": name,
        "model": SMALL,
        "engine": "replay",
        "replay": script,
        "gpus_per_worker": 1,
    }


def release_of(models, routes):
    groups = [{"name": "gpu", "gpusPerPod": 4, "maxPods": 1}]
    return render(models=models, routes=routes, router={"replicas": 2}, engineGroups=groups)


@pytest.fixture(scope="module")
def server():
    first = release_of([replaying("old")], prod(old=100))
    variables = first.environment(first.container("head"))
    with nodes({key: each for key, each in variables.items() if key.startswith("RAY_")}) as cluster:
        for group in ("routers", "routers", "gpu"):
            start = first.groups[group]["rayStartParams"]
            resources = json.loads(json.loads(start["resources"]))
            cluster.add(int(start["num-gpus"]), cpus=int(start["num-cpus"]), resources=resources)
        tenants = Path(cluster.folder, "tenants.yaml")
        metrics_port, engines_metrics_port = free_ports(2)
        for_all = {"metrics_port": metrics_port, "engines_metrics_port": engines_metrics_port}
        for_all["json_log"] = str(cluster.folder / "log")

        def apply(models, routes=()):
            """Only what belongs to a pod's own files and ports is replaced."""
            release = release_of(models, routes)
            assert release.groups == first.groups
            tenants.write_text(release.secret("callgate-tenants", "tenants.yaml"))
            config = release.serve_config
            for application in config["applications"]:
                application["args"] |= for_all
            routers = config["applications"][0]["args"]
            routers |= {"tenants_file": str(tenants), "usage_log": str(cluster.folder / "usage")}
            routers["router"]["listen"] |= {"host": "127.0.0.1", "port": cluster.port}
            cluster.deploy_config(config)

        apply([replaying("old"), replaying("lost") | {"tokenizer": "/nowhere"}], prod(old=100))
        wait_for(lambda: len(cluster.replicas("router")) == 2, 200)
        client = Client(cluster.port)
        client.apply, client.routers = apply, lambda: cluster.replicas("router")
        yield client


def problem(server, model):
    return status(server)["models"][model]["problem"] or ""


def test_one_bad_tokenizer_stops_no_router(server):
    wait_on_every_router(lambda: listed(server) == {"old", "prod"})
    assert "no folder /nowhere" in problem(server, "lost")


def test_a_model_replaces_another_under_steady_streams(server):
    routers = server.routers()
    broken = {"replay": '{"match": 1}'}
    roll_out(server, server.apply, replaying("old"), broken, cause="line 1", clients=4)
    assert server.routers() == routers


def test_engines_wait_for_a_version_that_routers_can_serve_and_a_new_router_serves_the_old(server):
    replicas, length = replicas_of(server, "new"), probe_length(server, "new")
    server.apply([replaying("new", "two") | {"chat_template": "{% if %}"}])
    wait_on_every_router(lambda: "chat template" in problem(server, "new"))

    routers = server.routers()
    for pid in routers:
        psutil.Process(pid).kill()
    wait_for(lambda: not server.healthy())
    wait_for(server.healthy, 200)
    assert (ask(server, "new")[1].split()[0], probe_length(server, "new")) == ("one", length)
    assert replicas_of(server, "new") == replicas

    server.apply([replaying("new", "two") | {"chat_template": marked_template()}])
    wait_for(lambda: ask(server, "new")[1].startswith("two"), 200)
    assert not problem(server, "new")
