"""A cluster of two routers and several replicas, which grows, shrinks and loses engines."""

import json
import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import pairwise

import httpx
import pytest

from callgate_deployments.local.ports import free_ports
from tests.support.models import SMALL
from tests.support.samples import user, write_script
from tests.support.servers import cluster, text_of, wait_for
from tests.support.tenants import access, usage_record

pytestmark = pytest.mark.slow

QUICKLY = {"upscale_delay_s": 0, "downscale_delay_s": 2}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scaling")
    script = write_script(
        folder / "script", {"#long": "word " * 8000, "": "Done, and here is more."}
    )
    replay = {"model": SMALL, "engine": "replay", "replay": script}
    elastic = {
        "max_running_requests": 12,
        "replicas": {"min": 0, "max": 2} | QUICKLY,
        "replay_step_ms": 50,
    }
    config = access(a={}) | {
        "models": [
            replay | {"name": "m", "replicas": 4, "stall_timeout_s": 6},
            replay | {"name": "elastic"} | elastic,
        ],
        "router": {"replicas": {"min": 2, "max": 3, "target_requests": 12} | QUICKLY},
        "usage_log": "usage",
        "metrics_port": free_ports(1)[0],
    }
    (folder / "config").write_text(json.dumps(config))
    with cluster("--config", folder / "config", key="a") as running:
        running.usage, running.first_port = folder / "usage", config["metrics_port"]
        wait_for(lambda: len(pages(running)) == 6, 200)
        reached = set()

        def every_replica_was_reached():
            reached.update(replicas(running, running.chat(user(os.urandom(4).hex()))))
            return len(reached) == 4

        wait_for(every_replica_was_reached)
        yield running


def pages(server, holding=""):
    """The metrics of each replica that has started, and not yet stopped."""
    found = []
    for port in range(server.first_port, server.first_port + 16):
        with suppress(httpx.TransportError):
            found.append(server.http.get(f"http://127.0.0.1:{port}/metrics", timeout=5).text)
    return [page for page in found if holding in page and "callgate_" in page]


def replicas(server, response):
    """The replicas that worked on a response, from its usage record."""
    return usage_record(server.usage, response)["replicas"]


def test_turns_stay_on_their_replica_and_a_shared_system_prompt_piles_up_nobody(server):
    def converse(number):
        messages = [{"role": "system", "content": "Be brief. " * 300}, *user(f"Task {number}")]
        homes = []
        for turn in range(5):
            response = server.chat(messages)
            homes += replicas(server, response)
            messages += [response.json()["choices"][0]["message"], *user(f"Go on, {turn}")]
        return homes

    with ThreadPoolExecutor(16) as pool:
        conversations = list(pool.map(converse, range(64)))
    stays = [before == after for homes in conversations for before, after in pairwise(homes)]
    assert sum(stays) >= 0.9 * len(stays)
    assert max(Counter(homes[0] for homes in conversations).values()) < 32
    assert len(pages(server, 'outcome="ok"')) >= 2


def test_a_frozen_engine_is_left_and_replaced(server):
    engines = {metrics_port(server, each): each for each in server.descendants("engine-m")}
    with server.stream(user("#long"), max_tokens=200) as stream:
        lines = filter(None, stream.iter_lines())
        early = [next(lines), next(lines)]
        [frozen] = [engine for port, engine in engines.items() if is_busy(server, port)]
        frozen.send_signal(signal.SIGSTOP)
        assert text_of([*early, *lines]) == " ".join(["word"] * 200)
    assert len(replicas(server, stream)) == 2
    wait_for(
        lambda: not frozen.is_running() and len(pages(server, 'running_requests{model="m"}')) == 4,
        120,
    )


def metrics_port(server, process):
    ports = {each.laddr.port for each in process.net_connections("tcp") if each.status == "LISTEN"}
    [port] = ports & set(range(server.first_port, server.first_port + 16))
    return port


def is_busy(server, port):
    page = server.http.get(f"http://127.0.0.1:{port}/metrics").text
    return 'running_requests{model="m"} 1' in page


def test_a_backlog_adds_replicas_and_they_leave_without_cutting_a_stream(server):
    def counts():
        engines = pages(server, 'running_requests{model="elastic"}')
        routers = pages(server, "tenants_in_force")
        return len(engines), len(routers)

    assert counts()[0] == 0
    with ExitStack() as lasting:
        with ExitStack() as backlog:
            for number in range(30):
                backlog.enter_context(server.stream(user(f"{number} #long"), model="elastic"))
            wait_for(lambda: counts() == (2, 3), 120)
            wait_for(lambda: len(pages(server, 'running_requests{model="elastic"} 12')) == 2)
        streams = [
            lasting.enter_context(
                server.stream(user(f"{number} #long"), model="elastic", max_tokens=800)
            )
            for number in range(10)
        ]
        assert {text_of(stream.iter_lines()) for stream in streams} == {" ".join(["word"] * 800)}
    assert [len(replicas(server, stream)) for stream in streams] == [1] * 10
    wait_for(lambda: counts() == (0, 2), 120)
