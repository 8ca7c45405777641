from collections import Counter

import pytest

from callgate_deployments.engines.selection import choose_engine
from callgate_deployments.serve.placement import placement
from callgate_router.config.schema import ModelConfig
from tests.support.models import SMALL
from tests.support.nodes import nodes
from tests.support.samples import user, write_script
from tests.support.servers import needs_vllm


def chosen(**keys):
    return choose_engine(ModelConfig(model="m", **keys), has_gpus=False)


def test_a_vllm_replica_asks_for_a_gpu_unless_vllm_runs_on_the_cpu(monkeypatch):
    assert placement(chosen(engine="vllm", tensor_parallel_size=2)) == {
        "ray_actor_options": {"num_cpus": 1, "resources": {}}
    }
    monkeypatch.delenv("VLLM_TARGET_DEVICE")
    assert placement(chosen(engine="vllm", accelerator_type="L4")) == {
        "ray_actor_options": {
            "num_cpus": 0.5,
            "num_gpus": 1,
            "resources": {"accelerator_type:L4": 0.001},
        }
    }


@pytest.mark.parametrize(
    "keys",
    [
        {"data_parallel_size": 2, "tensor_parallel_size": 2},
        {"tensor_parallel_size": 4, "engine_args": {"distributed_executor_backend": "mp"}},
    ],
)
def test_a_replica_whose_workers_are_its_children_takes_all_their_gpus(keys):
    actor = {
        "num_cpus": 0.5,
        "num_gpus": 4,
        "resources": {},
        "runtime_env": {"env_vars": {"A": "1"}},
    }
    assert placement(chosen(gpus_per_worker=1, env_vars={"A": True}, **keys)) == {
        "ray_actor_options": actor
    }


@needs_vllm
def test_vllm_is_the_default_only_where_it_has_a_device(monkeypatch):
    assert chosen().engine == "vllm"
    monkeypatch.delenv("VLLM_TARGET_DEVICE")
    assert chosen().engine == "transformers"
    assert choose_engine(ModelConfig(model="m"), has_gpus=True).engine == "vllm"


@pytest.mark.slow
@pytest.mark.thorough
def test_serve_deploy_places_replicas_on_one_node_and_across_nodes(tmp_path):
    replay = {
        "model": SMALL,
        "engine": "replay",
        "replay": write_script(tmp_path / "script", {"": "Placed."}),
    }
    models = [
        replay
        | {
            "name": "wide",
            "tensor_parallel_size": 2,
            "pipeline_parallel_size": 2,
            "accelerator_type": "H100",
        },
        replay
        | {"name": "tight", "tensor_parallel_size": 3, "gpus_per_worker": 1, "single_node": True},
    ]
    with nodes() as cluster:
        for gpus, accelerator in [(2, "H100"), (3, "L4"), (2, "H100")]:
            cluster.add(gpus, accelerator)
        server = cluster.deploy({"models": models})
        replies = [
            server.choice(user("Hi"), model=name)["message"]["content"]
            for name in ("wide", "tight")
        ]
        resources = {node["node_id"]: node["resources_total"] for node in cluster.list("nodes")}
        groups = [
            group for group in cluster.list("placement-groups") if group["state"] == "CREATED"
        ]

    def shape(group):
        assert {bundle["unit_resources"]["GPU"] for bundle in group["bundles"]} == {1}
        per_node = Counter(bundle["node_id"] for bundle in group["bundles"])
        return [
            ("H100" if "accelerator_type:H100" in resources[node] else "L4", count)
            for node, count in per_node.items()
        ]

    assert sorted(map(shape, groups)) == [[("H100", 2), ("H100", 2)], [("L4", 3)]]
    assert replies == ["Placed.", "Placed."]
