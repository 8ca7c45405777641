"""The Serve application: a router deployment, and an engine deployment for each model."""

from typing import Any

import ray
from ray import serve
from ray.serve.config import RequestRouterConfig

from callgate_deployments.engine_replica import EngineReplica
from callgate_deployments.engines.choice import with_engine
from callgate_deployments.names import ROUTER, deployment_name
from callgate_deployments.placement import placement, router_placement
from callgate_deployments.router_replica import ListeningRouter, ProxiedRouter
from callgate_router.config.schema import Config, ModelConfig, Replicas

_STREAMS_PER_ROUTER = 512
_LOOK_BACK_S = 12  # The load that counts is the mean over this time.
_NO_BOUND = 1_000_000  # Serve's bounds know no tenants. The fair queue and the routers have their own.


def build_application(config: Config) -> serve.Application:
    has_gpus = ray.is_initialized() and "GPU" in ray.cluster_resources()
    engines = {model.name: _engine(with_engine(model, has_gpus), config) for model in config.models}
    scaling = _scaling(config, config.router.replicas, _STREAMS_PER_ROUTER, surge_percent=25)
    if not config.router.listen:  # Serve's proxy counts the requests itself.
        scaling.get("autoscaling_config", {}).pop("policy", None)
    router = serve.deployment(name=ROUTER, max_ongoing_requests=_NO_BOUND, **router_placement(config.router), **scaling)
    return router(ListeningRouter if config.router.listen else serve.ingress()(ProxiedRouter)).bind(config, engines)


def _engine(model: ModelConfig, config: Config) -> serve.Application:
    engine = serve.deployment(
        name=deployment_name(model.name),
        max_ongoing_requests=_NO_BOUND,
        health_check_period_s=2,
        health_check_timeout_s=max(2, model.stall_timeout_s / 4),  # The third failure in a row counts.
        request_router_config=RequestRouterConfig(
            request_router_class="callgate_deployments.named_routing:NamedRouting"
        ),
        **placement(model),
        **_scaling(config, model.replicas, model.max_running_requests, surge_percent=0),  # No GPU may be spare.
    )
    return engine(EngineReplica).bind(model, config.model_copy(update={"models": ()}))


def _scaling(config: Config, replicas: Replicas, target: int, surge_percent: int) -> dict[str, Any]:
    """`target` and `surge_percent` are defaults."""
    options = {
        "graceful_shutdown_timeout_s": config.drain_timeout_s,
        "max_surge_percent": surge_percent if replicas.surge_percent is None else replicas.surge_percent,
        "logging_config": {"enable_access_log": False},
    }
    if replicas.min == replicas.max:
        return options | {"num_replicas": replicas.min}
    autoscaling = {
        "min_replicas": replicas.min,
        "max_replicas": replicas.max,
        "target_ongoing_requests": replicas.target_requests or target,
        "policy": {"policy_function": "callgate_deployments.autoscaling:wanted_replicas"},
        "look_back_period_s": _LOOK_BACK_S,
        "upscale_delay_s": replicas.upscale_delay_s,
        "downscale_delay_s": replicas.downscale_delay_s,
    }
    return options | {"autoscaling_config": autoscaling}
