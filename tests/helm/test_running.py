"""A release on a local Ray: a node for each pod, with the pod's resources, environment and Secrets.

Only what belongs to a pod's own file system and network is replaced.
"""

import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest

from callgate_deployments.local.ports import free_ports
from callgate_router.config.keys import key_digest
from tests.helm.chart import needs, render, run
from tests.support.databases import postgresql
from tests.support.databases import total as total_in_database
from tests.support.models import GRANITE
from tests.support.nodes import nodes
from tests.support.samples import TOOLS, hermes, user, write_script
from tests.support.servers import text_of, wait_for
from tests.support.tenants import access, records, valkey

pytestmark = [pytest.mark.slow, needs("helm", "prometheus", "valkey-server", "initdb")]

SCRIPT = {
    "#long": "word " * 999,
    "#bad": hermes("get_rain"),
    "Paris": hermes("get_weather", city="Paris"),
    "": "Hi.",
}


def release_of(script, **tenants):
    model = {
        "name": "m",
        "model": GRANITE,
        "engine": "replay",
        "replay": script,
        "gpus_per_worker": 1,
        "replicas": 2,
    }
    return render(
        models=[model],
        routes=[{"name": "prod", "targets": ["m"]}],
        router={"replicas": {"min": 2, "max": 2}},
        engineGroups=[{"name": "gpu", "gpusPerPod": 2}],
        monitoring={"prometheusOperator": True},
        postgresql={"enabled": True},
        **access(**tenants),
    )


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    script = Path(write_script(folder / "script", SCRIPT)).read_text()
    limits = {"tokens_per_minute": 10**7, "tokens_per_day": 10**9}
    release = release_of(script, a={}, b={"limits": limits})
    (folder / "tenants.yaml").write_text(release.secret("callgate-tenants", "tenants.yaml"))

    def environment(group):
        found = release.environment(release.container(group))
        local = {"CALLGATE_STORE": store.url} if "CALLGATE_STORE" in found else {}
        if "CALLGATE_DATABASE" in found:  # The password stays in the chart's own variable.
            local["CALLGATE_DATABASE"] = f"postgresql://callgate@127.0.0.1:{database.port}/postgres"
        return {
            name: value for name, value in found.items() if not value.startswith("/cache")
        } | local

    with (
        valkey(release.secret("callgate-valkey", "password")) as store,
        postgresql(release.secret("callgate-postgresql", "password")) as database,
        nodes(environment("head")) as cluster,
    ):
        pods = []
        for group in ("routers", "routers", "gpu"):
            start = release.groups[group]["rayStartParams"]
            sizes = {"cpus": int(start["num-cpus"]), "gpus": int(start["num-gpus"])}
            pods += [
                cluster.add(
                    **sizes,
                    resources=json.loads(json.loads(start["resources"])),
                    env=environment(group),
                )
            ]
        config, [first_port, engines_port] = release.serve_config, free_ports(2)
        for application in config["applications"]:
            application["args"] |= {"metrics_port": first_port, "json_log": str(folder / "log")}
            application["args"]["engines_metrics_port"] = engines_port
        args = config["applications"][0]["args"]
        args |= {"tenants_file": str(folder / "tenants.yaml"), "usage_log": str(folder / "log")}
        args["state_dir"] = str(folder / "state")
        args["router"]["listen"] |= {"host": "127.0.0.1", "port": cluster.port, "linger_s": 1}
        server = cluster.deploy_config(config).with_key("a")
        wait_for(
            lambda: len(cluster.replicas("router")) == len(cluster.replicas("engine-m")) == 2, 200
        )
        routers = map(psutil.Process, cluster.replicas("router"))
        ports = {
            each.laddr.port
            for router in routers
            for each in router.net_connections()
            if each.status == "LISTEN"
        }
        targets = [
            f"127.0.0.1:{port}"
            for port in (engines_port, *ports & set(range(first_port, first_port + 64)))
        ]
        parts = {
            "release": release,
            "cluster": cluster,
            "server": server,
            "store": store,
            "pods": pods,
        }
        yield SimpleNamespace(**parts, folder=folder, script=script, targets=targets)


@pytest.fixture
def prometheus(deployed, tmp_path):
    """Gives the values of a query."""
    job = {
        "job_name": "ns/callgate",
        "scrape_interval": "1s",
        "static_configs": [{"targets": deployed.targets}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def query(text):
        with suppress(httpx.TransportError):
            response = http.get("/api/v1/query", params={"query": text})
            assert response.status_code in (200, 503), response.text
            return response.is_success and [
                float(each["value"][1]) for each in response.json()["data"]["result"]
            ]

    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address",
        address,
    ]
    with (
        httpx.Client(base_url=f"http://{address}") as http,
        subprocess.Popen(command, cwd=tmp_path) as process,
    ):
        try:
            wait_for(
                lambda: (
                    query("sum(callgate_routers)") == query("sum(callgate_engine_replicas)") == [2]
                )
            )
            yield query
        finally:
            process.kill()


def test_prometheus_counts_what_clients_count_and_every_panel_has_data(deployed, prometheus):
    def ask(number):
        body = {
            "model": "prod" if number % 5 else "m",
            "messages": user(f"{number} {('Paris', '#bad', 'Hello')[number % 3]}"),
            "tools": TOOLS,
        }
        url, key = f"{deployed.server.url}/v1/chat/completions", {"x-api-key": "ab"[number % 2]}
        assert (
            httpx.post(url, json=body | {"logprobs": True}, headers=key, verify=False).status_code
            == 400
        )
        return httpx.post(url, json=body, headers=key, timeout=60, verify=False).json()["usage"]

    with ThreadPoolExecutor(8) as pool:
        usages = list(pool.map(ask, range(150)))
    for kind, field in (("prompt", "prompt_tokens"), ("output", "completion_tokens")):
        for tenant, own in (("a", usages[::2]), ("b", usages[1::2])):
            query, total = (
                f'sum(callgate_{kind}_tokens_total{{tenant="{tenant}"}})',
                sum(each[field] for each in own),
            )
            wait_for(lambda query=query, total=total: prometheus(query) == [total], 10)
    prompts = sum(each["prompt_tokens"] for each in usages)
    wait_for(lambda: total_in_database(deployed.server, "prompt_tokens") == prompts, 10)
    wait_for(lambda: prometheus("sum(callgate_engine_prompt_tokens_total)") == [prompts], 10)
    assert prometheus("count(sum by (instance) (callgate_output_tokens_total) > 0)") == [2]
    assert (prometheus("sum(callgate_store_up)"), prometheus("min(up)")) == ([2], [1])
    dashboards = list(
        map(
            json.loads,
            deployed.release.of_kind("ConfigMap")["callgate-dashboards"]["data"].values(),
        )
    )
    queries = [
        target["expr"]
        for dashboard in dashboards
        for panel in dashboard["panels"]
        for target in panel["targets"]
    ]
    variables = [
        each["query"]
        for dashboard in dashboards
        for each in dashboard["templating"]["list"]
        if each["type"] == "query"
    ]
    queries += [
        re.sub(r"label_values\((.+), (\w+)\)", r"count by (\2) (\1)", each) for each in variables
    ]
    assert len(dashboards) == 5
    for query in queries:
        values = prometheus(re.sub(r"\$\w+", ".*", query.replace("$__rate_interval", "5m")))
        assert any(value >= 0 for value in values), query  # Not NaN.


def test_the_charts_own_test_makes_a_tool_call(deployed):
    [container] = deployed.release.spec("Pod")["containers"]
    environment = deployed.release.environment(container) | {"URL": deployed.server.url}
    assert "get_weather" in run(sys.executable, *container["command"][1:], env=environment)
    with pytest.raises(RuntimeError, match="invalid_api_key"):
        run(sys.executable, *container["command"][1:], env=environment | {"KEY": "wrong"})


def test_status_shows_replicas_and_load(deployed):
    command = [sys.executable, "-m", "callgate", "status", f"{deployed.server.url}/v1"]
    with deployed.server.stream(user("#long")):
        rows = [line.split() for line in run(*command, "--key", "admin").splitlines()]
    assert [row[:4] for row in rows[1:3]] == [
        ["(routers)", "healthy", "2", "running"],
        ["m", "healthy", "2", "running"],
    ]
    assert sorted(row[1:] for row in rows[3:5]) == [["0", "0", "0%"], ["1", "0", "0%"]]
    assert rows[-1] == ["Route", "prod:", "100%", "to", "m"]
    with pytest.raises(RuntimeError, match="give an admin key"):
        run(*command, "--key", "a")


def test_a_new_secret_rotates_a_key_with_no_restart(deployed):
    routers, old = deployed.cluster.replicas("router"), deployed.server.with_key("b")
    rotated = release_of(deployed.script, a={}, b={"keys": [key_digest("new")]})
    (deployed.folder / "next").write_text(rotated.secret("callgate-tenants", "tenants.yaml"))
    (deployed.folder / "next").replace(deployed.folder / "tenants.yaml")
    wait_for(lambda: old.chat(user("Hi")).status_code == 401)
    wait_for(lambda: old.with_key("new").chat(user("Hi")).is_success)
    assert deployed.cluster.replicas("router") == routers


def test_logs_are_json_and_have_the_requests_id(deployed):
    deployed.server.http.post(
        "/v1/chat/completions", json={"messages": user("Hi")}, headers={"x-request-id": "mine-1"}
    )
    deployed.store.kill()
    log = deployed.folder / "log"
    wait_for(
        lambda: any(line["type"] == "log" and "store" in line["message"] for line in records(log))
    )
    deployed.store.start()
    assert [line["type"] for line in records(log) if line["x_request_id"] == "mine-1"] == ["usage"]


def test_the_stop_hook_of_a_router_pod_lets_its_streams_finish(deployed):
    """KubeRay would start a pod in its place, and so does this."""
    (deployed.folder / "tenants.yaml").write_text(
        "tenants: ["
    )  # The new router must start all the same.
    old = deployed.cluster.replicas("router")
    hook = deployed.release.container("routers")["lifecycle"]["preStop"]["exec"]["command"]
    start = deployed.release.groups["routers"]["rayStartParams"]
    deployed.cluster.add(
        cpus=1, resources=json.loads(json.loads(start["resources"])), env=deployed.pods[0].environ()
    )
    command = [sys.executable, *hook[1:], str(deployed.pods[0].pid)]
    url, body = (
        f"{deployed.server.url}/v1/chat/completions",
        {"messages": user("#long"), "max_tokens": 200, "stream": True},
    )
    with (
        subprocess.Popen(command, env=deployed.pods[0].environ()) as stopping,
        ThreadPoolExecutor(16) as pool,
    ):

        def client(number):
            texts = set()
            time.sleep(number / 4)
            while stopping.poll() is None:
                with httpx.stream(
                    "POST", url, json=body, headers={"x-api-key": "a"}, timeout=60, verify=False
                ) as stream:
                    texts.add(text_of(stream.iter_lines()))
            return texts

        assert set().union(*pool.map(client, range(16))) == {" ".join(["word"] * 200)}
    assert stopping.returncode == 0
    assert not {each.pid for each in deployed.pods[0].children(recursive=True)} & set(old)
    wait_for(lambda: len(deployed.cluster.replicas("router")) == 2)
