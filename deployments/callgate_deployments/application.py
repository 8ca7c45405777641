"""The Serve application: a router deployment, and an engine deployment for each model."""

import hashlib
import re
from typing import Any

import ray
from ray import serve

from callgate_deployments.engine_replica import EngineReplica
from callgate_deployments.engines.choice import with_engine
from callgate_deployments.placement import placement
from callgate_deployments.router_replica import RouterReplica
from callgate_router.config.schema import Config, ModelConfig, Replicas

DRAIN_TIMEOUT_S = 600
_STREAMS_PER_ROUTER = 512
_EVERY_DEPLOYMENT: dict[str, Any] = {
    "graceful_shutdown_timeout_s": DRAIN_TIMEOUT_S,
    "logging_config": {"enable_access_log": False},
}


def build_application(config: Config) -> serve.Application:
    has_gpus = ray.is_initialized() and "GPU" in ray.cluster_resources()
    engines = {model.name: _engine(with_engine(model, has_gpus)) for model in config.models}
    router = serve.deployment(
        name="router",
        max_ongoing_requests=16 * _STREAMS_PER_ROUTER,
        ray_actor_options={"num_cpus": config.router.cpus},
        **_scaling(config.router.replicas, _STREAMS_PER_ROUTER),
        **_EVERY_DEPLOYMENT,
    )
    return router(serve.ingress()(RouterReplica)).bind(config, engines)


def _engine(config: ModelConfig) -> serve.Application:
    capacity = config.max_running_requests + config.max_waiting_requests
    engine = serve.deployment(
        name=deployment_name(config.name),
        max_ongoing_requests=capacity,
        max_queued_requests=capacity,
        health_check_period_s=2,
        **placement(config),
        **_scaling(config.replicas, config.max_running_requests),
        **_EVERY_DEPLOYMENT,
    )
    return engine(EngineReplica).bind(config)


def deployment_name(model: str) -> str:
    """Serve puts the name into file names and ids, so it has only plain characters."""
    plain = re.sub(r"[^\w.-]", "-", model, flags=re.ASCII)[-64:]
    return f"engine-{plain}" if plain == model else f"engine-{plain}-{hashlib.sha256(model.encode()).hexdigest()[:6]}"


def _scaling(replicas: Replicas, target: int) -> dict[str, Any]:
    if replicas.min == replicas.max:
        return {"num_replicas": replicas.min}
    bounds = {"min_replicas": replicas.min, "max_replicas": replicas.max}
    return {"autoscaling_config": bounds | {"target_ongoing_requests": target}}
