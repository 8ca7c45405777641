"""The resources that one replica asks Ray for."""

from typing import Any

from callgate_router.config.router import RouterConfig
from callgate_router.config.schema import ModelConfig

# A node has 1 of a resource such as its accelerator type, for all its replicas. Asking for a
# sliver of it selects the node without using the resource up.
_SELECTOR_AMOUNT = 0.001


def placement(config: ModelConfig) -> dict[str, Any]:
    """The options of `serve.deployment` that place a model's replicas."""
    actor: dict[str, Any] = {"num_cpus": config.cpus}
    if config.env_vars:
        actor["runtime_env"] = {"env_vars": config.env_vars}  # vLLM hands it on to its workers.

    if not config.gpus_per_worker:
        actor["num_cpus"] = config.cpus * config.workers
        actor["resources"] = _node_selectors(config.node_resource)
        return {"ray_actor_options": actor}

    accelerator = config.accelerator_type and f"accelerator_type:{config.accelerator_type}"
    selectors = _node_selectors(config.node_resource, accelerator)
    if not config.has_ray_workers:  # Its workers are its child processes, so it takes their GPUs.
        actor["num_gpus"] = config.gpus_per_worker * config.workers
        actor["resources"] = selectors
        return {"ray_actor_options": actor}

    # vLLM starts a worker in each bundle. The replica takes no GPU, and shares the first bundle.
    bundles = [{"GPU": 1.0} | selectors for _ in range(config.workers)]
    bundles[0]["CPU"] = config.cpus
    return {
        "ray_actor_options": actor,
        "placement_group_bundles": bundles,
        "placement_group_strategy": "STRICT_PACK" if config.single_node else "PACK",
    }


def router_placement(config: RouterConfig) -> dict[str, Any]:
    """The options of `serve.deployment` that place the routers."""
    actor = {"num_cpus": config.cpus, "resources": _node_selectors(config.node_resource)}
    return {"ray_actor_options": actor}


def _node_selectors(*resources: str | None) -> dict[str, float]:
    return {resource: _SELECTOR_AMOUNT for resource in resources if resource}
