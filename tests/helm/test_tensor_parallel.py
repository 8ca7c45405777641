"""The chart under Ray's autoscaler, with a real model split over two Ray workers.

The tests share one cluster and run in order. Its engine pod comes with the first request and goes
after the last. VLLM_WORKER_MULTIPROC_METHOD is spawn and RAY_ADDRESS is unset, so vLLM finds the
cluster only if Callgate tells it.
"""

import json
from contextlib import suppress

import httpx
import psutil
import pytest

from tests.helm.chart import needs, render
from tests.helm.kuberay import installed
from tests.helm.pods import needs_namespaces
from tests.support.models import GRANITE
from tests.support.servers import needs_vllm, samples, text_of, wait_for
from tests.support.traffic import forced_call, long_stream, streaming_meanwhile

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1200),
    needs_vllm,
    needs_namespaces,
    needs("helm", "valkey-server", "openssl"),
]

MODEL = {
    "name": "m",
    "model": GRANITE,
    "tensor_parallel_size": 2,
    "max_running_requests": 2,
    "replicas": {"min": 0, "max": 1, "upscale_delay_s": 0, "downscale_delay_s": 20},
    "queue_timeout_s": 550,
    "stall_timeout_s": 400,  # The first constrained request compiles C++.
    "env_vars": {"CALLGATE_TEST_MARK": 7},
    "engine_args": {"enforce_eager": True, "max_model_len": 2048},
}
VLLMS_PROCESSES = ("VLLM::EngineCore", "RayWorkerProc")


@pytest.fixture(scope="module")
def operator():
    with installed(render(models=[MODEL], router={"replicas": 1})) as running:
        running.client.http.timeout = 550
        yield running


def engine_processes(operator):
    return [
        process
        for title in ("ServeReplica:model-m:engine-m", *VLLMS_PROCESSES)
        for process in operator.processes(title)
    ]


def has_ended(process):
    """A zombie counts, since a pod's first process is `ray start`, which collects no orphans."""
    with suppress(psutil.NoSuchProcess):
        return (process.status(), process.num_threads()) == (psutil.STATUS_ZOMBIE, 1)
    return True


def test_a_forced_call_starts_a_gpu_pod_and_is_answered_by_two_ray_workers(operator):
    assert operator.group("gpu") == []
    assert forced_call(operator.client) == ("get_weather", {"city": "Paris"})
    [pod] = operator.group("gpu")
    workers = pod.processes("RayWorkerProc")
    assert [worker.environ()["CALLGATE_TEST_MARK"] for worker in workers] == ["7", "7"]
    assert len(operator.processes("gcs/gcs_server")) == 1


def test_the_pods_log_has_the_size_of_the_kv_cache(operator):
    [pod] = operator.group("gpu")
    lines = [json.loads(line) for line in pod.log.splitlines() if line.startswith("{")]
    assert [line["level"] for line in lines if "KV cache size" in line["message"]] == ["INFO"]


def test_vllms_metrics_are_on_every_port_and_count_the_fair_queue(operator):
    [pod] = operator.group("gpu")
    urls = [
        f"http://{pod.ip}:{port}" for port in (operator.metrics_port, operator.engines_metrics_port)
    ]

    def load(url):
        page = httpx.get(f"{url}/metrics", timeout=30).text
        return [
            samples(page, f"vllm:num_requests_{state}", model_name="m")
            for state in ("running", "waiting")
        ]

    with (
        long_stream(operator.client, 1000),
        long_stream(operator.client, 1000),
        long_stream(operator.client, 1000),
    ):
        for url in (*urls, operator.client.url):
            wait_for(lambda url=url: load(url) == [[2], [1]])
    assert operator.client.metric("vllm:generation_tokens_total", model_name="m") > 0


def test_a_replica_and_its_stream_outlive_the_serve_controller(operator):
    before, [controller] = engine_processes(operator), operator.processes("ray::ServeController")
    with streaming_meanwhile(operator.client):
        controller.kill()
        wait_for(lambda: operator.processes("ray::ServeController") not in ([], [controller]), 120)
        wait_for(lambda: operator.replica_states("engine-m") == ["RUNNING"], 120)
    assert engine_processes(operator) == before
    assert operator.client.metric("callgate_resumed_streams_total") == 0


@pytest.mark.parametrize(
    "victim",
    ["RayWorkerProc", pytest.param("ServeReplica:model-m:engine-m", marks=pytest.mark.thorough)],
)
def test_a_stream_outlives_a_killed_process_and_none_of_its_replica_is_left(operator, victim):
    forced_call(operator.client)  # If this test runs alone, there is no replica yet.
    before = engine_processes(operator)
    assert len(before) == 4
    resumed = operator.client.metric("callgate_resumed_streams_total")
    with long_stream(operator.client, 40) as stream:
        lines = filter(None, stream.iter_lines())
        early = [next(lines) for _ in range(4)]
        operator.processes(victim)[-1].kill()
        assert len(text_of([*early, *lines]).split()) > 20
    assert operator.client.metric("callgate_resumed_streams_total") > resumed
    wait_for(lambda: all(map(has_ended, before)), 10)


def test_the_gpu_pod_goes_when_the_model_is_idle(operator):
    [pod] = operator.group("gpu")
    wait_for(lambda: not operator.group("gpu"), 200)
    assert not pod.is_running
    assert operator.client.healthy()
