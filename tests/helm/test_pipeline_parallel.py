"""A real model split over two pods, while the head and then one of those pods go away."""

import time

import psutil
import pytest

from tests.helm.chart import needs, render
from tests.helm.kuberay import installed
from tests.helm.pods import needs_namespaces
from tests.support.models import GRANITE
from tests.support.servers import needs_vllm, wait_for
from tests.support.traffic import forced_call, streaming_meanwhile

pytestmark = [
    pytest.mark.slow,
    pytest.mark.thorough,
    pytest.mark.timeout(1200),
    needs_vllm,
    needs_namespaces,
    needs("helm", "valkey-server", "openssl"),
]

MODEL = {
    "name": "m",
    "model": GRANITE,
    "pipeline_parallel_size": 2,
    "stall_timeout_s": 400,  # The first constrained request compiles C++.
    "engine_args": {"enforce_eager": True, "max_model_len": 2048},
}


@pytest.fixture(scope="module")
def operator():
    release = render(
        models=[MODEL],
        router={"replicas": 1},
        engineGroups=[{"name": "gpu", "gpusPerPod": 1}],
        head={"faultTolerance": True},
        valkey={"storage": {"size": "1Gi"}},
    )
    with installed(release) as running:
        wait_for(running.client.healthy, 600)
        yield running


def test_a_forced_call_is_answered_by_workers_in_two_pods(operator):
    assert forced_call(operator.client) == ("get_weather", {"city": "Paris"})
    assert [len(pod.processes("RayWorkerProc")) for pod in operator.group("gpu")] == [1, 1]


def test_the_head_ends_quickly_and_the_replica_and_its_streams_outlive_it(operator):
    [head], workers = operator.group("headgroup"), operator.processes("RayWorkerProc")
    with streaming_meanwhile(operator.client):
        began = time.monotonic()
        operator.evict(head)
        wait_for(lambda: head not in operator.pods, 120)
        assert time.monotonic() - began < 30
        wait_for(lambda: operator.replica_states("engine-m") == ["RUNNING"], 300)
    assert operator.processes("RayWorkerProc") == workers
    assert operator.client.metric("callgate_resumed_streams_total") == 0


def test_evicting_the_second_pod_moves_the_replica_and_disturbs_no_stream(operator):
    [second] = [pod for pod in operator.group("gpu") if not pod.processes("VLLM::EngineCore")]
    before = operator.processes("RayWorkerProc") + operator.processes("VLLM::EngineCore")
    with streaming_meanwhile(operator.client):
        operator.evict(second)
        wait_for(lambda: second not in operator.pods, 900)
    assert operator.client.metric("callgate_resumed_streams_total") == 0
    assert psutil.wait_procs(before, 30)[1] == []
    assert len(operator.processes("RayWorkerProc")) == 2
