"""The Serve applications: one for the routers, and one for each model.

Serve restarts all of an application's replicas when its arguments change. So the routers' arguments
name no model. They follow the catalog, which is the `user_config` of a deployment without replicas.
"""

from collections.abc import Iterator
from typing import Any

import ray
from ray import serve
from ray.serve.config import RequestRouterConfig

from callgate_deployments.engines.selection import choose_engine
from callgate_deployments.serve.engine_replica import EngineReplica
from callgate_deployments.serve.names import CATALOG, ROUTER, deployment_name, prefill_name
from callgate_deployments.serve.placement import placement, router_placement
from callgate_deployments.serve.ray_internals import with_code_version
from callgate_deployments.serve.router_replica import ListeningRouter, ProxiedRouter
from callgate_deployments.serve.scaling import (
    engine_scaling,
    router_scaling,
    without_needless_range,
)
from callgate_deployments.serve.version_records import wait_for_a_router, with_shared_commits
from callgate_router.config.catalog import CatalogConfig, ModelEntry, as_catalog_keys
from callgate_router.config.schema import ClusterConfig, Config, ModelConfig
from callgate_router.core.errors import ConfigError
from callgate_router.models.adapters import with_room_for_adapters
from callgate_router.models.revisions import pin_revisions

# Serve's own limit on requests knows nothing of tenants, so it is put out of reach. The routers
# and the fair queue have limits for each tenant.
_UNLIMITED_REQUESTS = 1_000_000
_REQUEST_ROUTER = "callgate_deployments.serve.named_routing:NamedRouting"


class _NeverRuns:
    """The class of a deployment that only holds others together, or holds a `user_config`."""

    def __init__(self, *_deployments: object) -> None:
        pass

    def reconfigure(self, _user_config: object) -> None:
        pass


def routers_application(config: ClusterConfig, catalog: CatalogConfig | None) -> serve.Application:
    """The routers, for models that have applications of their own.

    If it is run again, they take the new catalog and `router.replicas`, and do not restart.
    Without a catalog they start, and wait for one before they serve.
    """
    routers = with_code_version(_router_deployment(config), "fixed")
    return routers.bind(config, _catalog_deployment(catalog).bind(), has_engines=False)


def model_application(model: ModelConfig, config: ClusterConfig) -> serve.Application:
    """One model's engines. If it is run again, they restart only for another version."""
    for_engines = _with_engine(with_shared_commits(model))
    bound = [
        with_code_version(deployment, model.version).bind(
            for_engines, model.version, config, is_prefiller
        )
        for deployment, is_prefiller in _engine_deployments(model, config, keeps_range=True)
    ]
    # With HAProxy, the deployment at the top may not have a request router of its own.
    return _without_replicas("entrance").bind(*bound)


def vetted_model_application(config: Config) -> serve.Application:
    """The `model_application` for a Serve configuration, which nobody has checked before."""
    if len(config.models) > 1 or config.routes:
        raise ConfigError("a model's application takes one model, and no routes")
    [model] = config.models
    wait_for_a_router(model)
    return model_application(model, config.cluster)


def whole_application(config: Config) -> serve.Application:
    """The routers and all models in one application. Any change to it restarts them all."""
    models = [pin_revisions(with_room_for_adapters(_with_engine(model))) for model in config.models]
    engines = [
        deployment.bind(model, model.version, config.cluster, is_prefiller)
        for model in models
        for deployment, is_prefiller in _engine_deployments(model, config, keeps_range=False)
    ]
    catalog = CatalogConfig(
        models=tuple(as_catalog_keys(ModelEntry(model.names, model)) for model in models),
        routes=config.routes,
    )
    bound_catalog = _catalog_deployment(catalog).bind(*engines)
    return _router_deployment(config).bind(config.cluster, bound_catalog, has_engines=True)


def _with_engine(model: ModelConfig) -> ModelConfig:
    has_gpus = ray.is_initialized() and "GPU" in ray.cluster_resources()
    return choose_engine(model, has_gpus)


def _router_deployment(config: ClusterConfig) -> serve.Deployment:
    if config.router.tls and not config.router.listen:
        raise ConfigError(
            "router.tls needs router.listen: "
            "behind Serve's proxy, routers do not see the connections"
        )
    replica_class = ListeningRouter if config.router.listen else serve.ingress()(ProxiedRouter)
    deployment = serve.deployment(
        name=ROUTER,
        max_ongoing_requests=_UNLIMITED_REQUESTS,
        **router_placement(config.router),
        **router_scaling(config.router, config.drain_timeout_s),
    )
    return deployment(replica_class)


def _engine_deployments(
    model: ModelConfig, config: ClusterConfig, keeps_range: bool
) -> Iterator[tuple[serve.Deployment, bool]]:
    """A model's deployments, each with whether its replicas only read prompts."""
    replicas_by_name = {deployment_name(model.name): model.replicas}
    if model.prefill:
        replicas_by_name[prefill_name(model.name)] = model.prefill.replicas
    for name, replicas in replicas_by_name.items():
        scaling = engine_scaling(replicas, model.expected_slots, config.drain_timeout_s)
        scaling = scaling if keeps_range else without_needless_range(scaling)
        yield _engine_deployment(name, model, scaling), name == prefill_name(model.name)


def _engine_deployment(name: str, model: ModelConfig, scaling: dict[str, Any]) -> serve.Deployment:
    deployment = serve.deployment(
        name=name,
        max_ongoing_requests=_UNLIMITED_REQUESTS,
        health_check_period_s=2,
        # Serve replaces a replica only at the third failure in a row.
        health_check_timeout_s=max(2, model.stall_timeout_s / 4),
        request_router_config=RequestRouterConfig(request_router_class=_REQUEST_ROUTER),
        **placement(_with_engine(model)),
        **scaling,
    )
    return deployment(EngineReplica)


def _catalog_deployment(catalog: CatalogConfig | None) -> serve.Deployment:
    user_config = catalog.model_dump(mode="json") if catalog else None
    return _without_replicas(CATALOG).options(user_config=user_config)


def _without_replicas(name: str) -> serve.Deployment:
    """Serve allows a minimum of 0 only with autoscaling. Nothing calls it, so it stays there."""
    never_called = {"min_replicas": 0, "max_replicas": 1}
    return serve.deployment(name=name, autoscaling_config=never_called)(_NeverRuns)
