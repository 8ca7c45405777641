"""Following the catalog, from Serve to a router."""

import asyncio
import logging
from collections.abc import Callable

from callgate_deployments.channel.router_end import RouterSocket
from callgate_deployments.serve.calls import start_detached
from callgate_deployments.serve.deployed_model import DeployedModel
from callgate_deployments.serve.engine_deployment import ServeStatus
from callgate_deployments.serve.names import (
    CATALOG,
    DeploymentAddress,
    application_name,
    deployment_name,
)
from callgate_deployments.serve.ray_internals import follow_user_config
from callgate_deployments.serve.remote_engine import RemoteEngine
from callgate_router.config.catalog import CatalogConfig, ModelEntry, parse_catalog
from callgate_router.core.errors import ConfigError
from callgate_router.models.catalog import Catalog

logger = logging.getLogger(__name__)

_FIRST_LOADS_TIMEOUT_S = 120


class CatalogFollower:
    """A router's models and routes, kept in step with the catalog of its `application`.

    `has_engines` says that the models are in that application too, and not each in its own.
    """

    def __init__(self, application: str, has_engines: bool, socket: RouterSocket) -> None:
        self.application = application
        self.status = ServeStatus()
        self.config = CatalogConfig()
        self.catalog = Catalog([])
        self.models: dict[str, DeployedModel] = {}
        self.refused_edit: str | None = None
        self._has_engines = has_engines
        self._socket = socket
        self._arrivals = asyncio.Queue[object]()
        follow_user_config(DeploymentAddress(application, CATALOG), self._arrivals.put_nowait)

    @property
    def engines(self) -> list[RemoteEngine]:
        return [engine for model in self.models.values() for engine in model.engines.values()]

    async def load_first_catalog(self) -> None:
        """Return when this router can answer as the others do, or a slow model has had its time."""
        while (first := await self._arrivals.get()) is None:
            pass  # `callgate serve` starts its routers while it still checks the models.
        await self._apply(first)
        loads = (model.has_tried_to_load.wait() for model in self.models.values())
        try:
            await asyncio.wait_for(asyncio.gather(*loads), _FIRST_LOADS_TIMEOUT_S)
        except TimeoutError:
            logger.warning("This router starts, although some models are still loading.")

    def follow(self, on_change: Callable[[], None]) -> None:
        """Apply every later catalog, and call `on_change` after each."""

        async def apply_each() -> None:
            while True:
                try:
                    await self._apply(await self._arrivals.get())
                except ConfigError as error:
                    logger.error("An edit of the models and routes is refused: %s", error)
                    self.refused_edit = str(error)
                else:
                    on_change()

        self._task = start_detached("follows the catalog", apply_each)

    async def _apply(self, data: object) -> None:
        config = await asyncio.to_thread(parse_catalog, data)
        entries = await asyncio.to_thread(config.entries)
        earlier_models = self.models
        self.models = {entry.name: self._model_for(entry) for entry in entries}
        self.config = config
        self.refused_edit = config.refused_edit
        self.catalog = Catalog(list(self.models.values()), config.routes)
        for name in earlier_models.keys() - self.models.keys():
            earlier_models[name].remove()

    def _model_for(self, entry: ModelEntry) -> DeployedModel:
        if model := self.models.get(entry.name):
            model.update(entry)
            return model
        application = self.application if self._has_engines else application_name(entry.name)
        return DeployedModel(
            entry=entry,
            address=DeploymentAddress(application, deployment_name(entry.name)),
            socket=self._socket,
            status=self.status,
        )
