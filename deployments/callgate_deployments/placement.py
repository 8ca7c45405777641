"""The resources that one replica asks Ray for."""

from typing import Any

from callgate_router.config.schema import ModelConfig, RouterConfig

_TOKEN_AMOUNT = 0.001  # A node has 1 of its accelerator type, to be shared by all of its GPUs.


def placement(config: ModelConfig) -> dict[str, Any]:
    """Options for `serve.deployment`."""
    if not config.gpus_per_worker:
        # On the CPU, workers are child processes of the replica.
        cpus = config.cpus * config.workers
        return {"ray_actor_options": {"num_cpus": cpus, "resources": _some(config.node_resource)}}
    kind = _some(config.node_resource, config.accelerator_type and f"accelerator_type:{config.accelerator_type}")
    if config.workers == 1:
        return {"ray_actor_options": {"num_cpus": config.cpus, "num_gpus": config.gpus_per_worker, "resources": kind}}
    # vLLM starts a worker in each bundle. The replica itself takes no GPU and shares the first worker's node.
    worker = {"GPU": 1.0} | kind
    return {
        "ray_actor_options": {"num_cpus": config.cpus},
        "placement_group_bundles": [worker | {"CPU": config.cpus}, *(dict(worker) for _ in range(config.workers - 1))],
        "placement_group_strategy": "STRICT_PACK" if config.single_node else "PACK",
    }


def router_placement(config: RouterConfig) -> dict[str, Any]:
    return {"ray_actor_options": {"num_cpus": config.cpus, "resources": _some(config.node_resource)}}


def _some(*resources: str | None) -> dict[str, float]:
    return dict.fromkeys(filter(None, resources), _TOKEN_AMOUNT)
