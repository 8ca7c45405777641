"""Gathering the answer to `/admin/status`: replicas from Serve, and loads from the engines."""

import asyncio
from typing import Any

from msgspec.structs import replace

from callgate_deployments.serve.catalog_follower import CatalogFollower
from callgate_deployments.serve.deployed_model import DeployedModel
from callgate_deployments.serve.names import ROUTER, prefill_name
from callgate_deployments.serve.status_messages import startup_failure, without_traceback
from callgate_router.models.served_adapter import ServedAdapter
from callgate_router.service.status import ClusterStatus, DeploymentStatus, RouteStatus


async def cluster_status(follower: CatalogFollower) -> ClusterStatus:
    applications = await follower.status.applications(max_age_s=0)
    models = follower.models
    described = await asyncio.gather(
        *(_describe_model(model, applications) for model in models.values())
    )
    routes = {
        route.name: RouteStatus(
            {each.model: each.weight for each in route.targets}, route.fallbacks
        )
        for route in follower.config.routes
    }
    return ClusterStatus(
        routers=_describe_deployment(applications.get(follower.application), ROUTER),
        models=dict(zip(models, described, strict=True)),
        refused_edit=follower.refused_edit,
        needs_restart=follower.config.needs_restart,
        routes=routes,
    )


async def _describe_model(model: DeployedModel, applications: dict[str, Any]) -> DeploymentStatus:
    application, name = model.deployment.address
    described = applications.get(application)
    status = _describe_deployment(described, name)
    answers = await asyncio.gather(*(each.ask_replicas("load") for each in model.engines.values()))
    running = len(model.deployment.replicas)
    loads = [load for of_version in answers for load in of_version]
    config = model.entry.config
    prefill = None
    if config and config.prefill:
        prefill = replace(
            _describe_deployment(described, prefill_name(config.name)),
            loads=[load for load in loads if load.is_prefiller],
            version=config.version,
            problem=described and startup_failure(described, prefill_name(config.name)),
        )
    return replace(
        status,
        status="DEPLOY_FAILED" if model.problem and not model.current else status.status,
        states=status.states or ({"RUNNING": running} if running else {}),
        loads=[load for load in loads if not load.is_prefiller],
        version=config.version if config else None,
        problem=model.problem,
        adapters={name: ServedAdapter(model, name).problem for name in model.adapter_names},
        prefill=prefill,
    )


def _describe_deployment(application: Any, name: str) -> DeploymentStatus:
    if not application:
        return DeploymentStatus("LOADING", message="", states={})
    deployment = application.deployments.get(name)
    if not deployment:  # The application is being built, or that has failed.
        return DeploymentStatus(
            application.status.value, without_traceback(application.message), {}
        )
    states = {
        str(getattr(state, "value", state)): count
        for state, count in deployment.replica_states.items()
    }
    return DeploymentStatus(deployment.status.value, without_traceback(deployment.message), states)
