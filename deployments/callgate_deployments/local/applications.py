"""The Serve applications of a private cluster, kept in step with a catalog."""

from typing import Any, TypeVar

import ray
from ray import serve

from callgate_deployments.local.machine import gpus_of_replica
from callgate_deployments.serve.application import model_application, routers_application
from callgate_deployments.serve.names import ROUTERS_APPLICATION, application_name
from callgate_deployments.serve.ray_internals import delete_without_waiting
from callgate_deployments.serve.scaling import SURGE_PERCENT
from callgate_router.config.catalog import CatalogConfig
from callgate_router.config.replicas import Prefill, Replicas
from callgate_router.config.router import Listen
from callgate_router.config.schema import ClusterConfig, ModelConfig

# On one machine, Ray's CPUs are only bookkeeping. A replica that asked for its real share would
# wait for ever if it was added after Ray had started.
TOKEN_CPUS = 0.001
_Owner = TypeVar("_Owner", ModelConfig, Prefill)


class Applications:
    """Tells Serve what has changed. Without `listen`, the routers are behind Serve's proxy."""

    def __init__(self, config: ClusterConfig, listen: Listen | None) -> None:
        router = config.router.model_copy(update={"listen": listen, "cpus": TOKEN_CPUS})
        self._config = config.model_copy(update={"router": router})
        self._models: dict[str, ModelConfig] = {}
        self._routers: tuple[CatalogConfig, Replicas] | None = None

    def start_routers(self) -> None:
        """Start the routers with no catalog. They serve only after the first `update`."""
        _run([self._routers_target(catalog=None, replicas=self._config.router.replicas)])

    def update(self, models: list[ModelConfig], catalog: CatalogConfig, routers: Replicas) -> None:
        targets = [
            self._model_target(model) for model in models if model != self._models.get(model.name)
        ]
        if (catalog, routers) != self._routers:
            targets.append(self._routers_target(catalog, routers))
        if targets:
            _run(targets)
        by_name = {model.name: model for model in models}
        for name in self._models.keys() - by_name.keys():
            delete_without_waiting(application_name(name))
        self._models, self._routers = by_name, (catalog, routers)

    def _model_target(self, model: ModelConfig) -> Any:
        has_room = ray.available_resources().get("GPU", 0) >= gpus_of_replica(model)
        if has_room:
            model = _with_surge(model)
        if has_room and model.prefill:
            model = model.model_copy(update={"prefill": _with_surge(model.prefill)})
        application = model_application(model, self._config)
        return serve.RunTarget(application, application_name(model.name), route_prefix=None)

    def _routers_target(self, catalog: CatalogConfig | None, replicas: Replicas) -> Any:
        router = self._config.router.model_copy(update={"replicas": replicas})
        application = routers_application(
            self._config.model_copy(update={"router": router}), catalog
        )
        route_prefix = None if router.listen else "/"
        return serve.RunTarget(application, ROUTERS_APPLICATION, route_prefix=route_prefix)


def _run(targets: list[Any]) -> None:
    serve.run_many(
        targets, wait_for_ingress_deployment_creation=False, wait_for_applications_running=False
    )


def _with_surge(owner: _Owner) -> _Owner:
    if owner.replicas.surge_percent is not None:
        return owner
    replicas = owner.replicas.model_copy(update={"surge_percent": SURGE_PERCENT})
    return owner.model_copy(update={"replicas": replicas})
