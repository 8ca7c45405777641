"""One model of the catalog in a router: the versions that it has loaded, and their engines."""

import asyncio
import logging
from contextlib import suppress

from callgate_deployments.channel.router_end import RouterSocket
from callgate_deployments.serve import model_loading
from callgate_deployments.serve.calls import start_detached
from callgate_deployments.serve.engine_deployment import EngineDeployment, Health, ServeStatus
from callgate_deployments.serve.names import DeploymentAddress, prefill_name
from callgate_deployments.serve.remote_engine import RemoteEngine
from callgate_deployments.serve.version_records import LATEST
from callgate_router.config.catalog import ModelEntry
from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import ConfigError, describe_error, no_replica
from callgate_router.models.model import Model
from callgate_router.models.served_model import ModelVersion

logger = logging.getLogger(__name__)

_LOAD_AGAIN_AFTER_S = 60  # The cause of a failure may pass, as an outage of the hub does.
_ASK_SERVE_EVERY_S = 1
_ASK_SERVE_AFTER_FAILURE_S = 5
_LOADING_TIMEOUT_S = 300  # How long a request waits for a model's first version to load.


class DeployedModel:
    """A `ServedModel` whose engines are a Serve deployment.

    It has the newest version that could be loaded, and each older one for as long as that has
    replicas. So whatever fails, what served before goes on serving.
    """

    def __init__(
        self,
        entry: ModelEntry,
        address: DeploymentAddress,
        socket: RouterSocket,
        status: ServeStatus,
    ) -> None:
        self.entry = entry
        self.deployment = EngineDeployment(address, socket, status, self._on_new_replicas)
        self.prefill: EngineDeployment | None = None  # From the first version that has one.
        self._socket = socket
        self._status = status
        self.has_tried_to_load = asyncio.Event()
        # These two have the same keys. Threads read them, so they are replaced and never changed.
        self.engines: dict[str, RemoteEngine] = {}
        self._versions: dict[str, ModelVersion] = {}
        self._newest: ModelVersion | None = None
        self._loaded_config: ModelConfig | None = None  # As the catalog had it.
        self._load_failure: str | None = None
        self._health = Health()
        self._is_removed = False
        self._has_more_to_load = asyncio.Event()
        self._is_loaded_or_failed = asyncio.Event()
        self._tasks = [
            start_detached("loads a model", self._keep_loaded),
            start_detached("watches a model's deployment", self._watch_health),
        ]

    @property
    def names(self) -> tuple[str, ...]:
        return self.entry.names

    @property
    def adapter_names(self) -> tuple[str, ...]:
        return self.entry.adapter_names

    @property
    def running(self) -> dict[ModelVersion, int]:
        counts = {version: version.engine.replica_count for version in self._versions.values()}
        return {version: count for version, count in counts.items() if count}

    @property
    def current(self) -> ModelVersion | None:
        running = self.running
        return max(running, key=running.__getitem__, default=self._newest)

    @property
    def is_offered(self) -> bool:
        if not self._newest or (self._health.is_hopeless and not self.running):
            return False
        return self.deployment.has_been_linked or not self._newest.model.config.replicas.min

    @property
    def problem(self) -> str | None:
        return self.entry.problem or self._load_failure or self._health.failure

    def ask_for_replica(self) -> None:
        if self._newest and not self.deployment.replicas:
            self.deployment.backlog.ask_for_replica()

    async def upcoming_version(self) -> ModelVersion:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_loaded_or_failed.wait(), _LOADING_TIMEOUT_S)
        if not self._newest or self._health.is_hopeless:
            raise no_replica()
        return self._newest

    async def wait_until_started(self) -> None:
        await self.has_tried_to_load.wait()
        while not (self.is_offered or self.problem or self._is_removed):
            await asyncio.sleep(0.1)

    def update(self, entry: ModelEntry) -> None:
        if entry != self.entry:
            self.entry = entry
            self._load_failure = None
            self._has_more_to_load.set()
            self._refresh()

    def remove(self) -> None:
        """Take no more requests. Those that have reached a replica finish there."""
        for task in self._tasks:
            task.cancel()
        self._is_removed = True
        self._newest = None
        self.deployment.close()
        if self.prefill:
            self.prefill.close()
        self.has_tried_to_load.set()
        self._refresh()
        model_loading.forget(self.entry.name)

    def _on_new_replicas(self) -> None:
        self._refresh()
        if self._versions_to_load():
            self._has_more_to_load.set()

    def _versions_to_load(self) -> set[str]:
        return set(self.deployment.replicas.values()) - self._versions.keys()

    def _refresh(self) -> None:
        """Give each version its replicas, and drop the old versions that have none left."""
        newest_id = self._newest and self._newest.id
        for id, engine in self.engines.items():
            may_get_more = id == newest_id and not self._health.is_hopeless
            prefillers = self.prefill.replicas_of(id) if self.prefill else set()
            engine.update_replicas(self.deployment.replicas_of(id), prefillers, may_get_more)
        kept = {newest_id, *self.deployment.replicas.values()}
        self._versions = {id: each for id, each in self._versions.items() if id in kept}
        self.engines = {id: each for id, each in self.engines.items() if id in kept}
        if self._newest or self.problem or self._is_removed:
            self._is_loaded_or_failed.set()
        else:
            self._is_loaded_or_failed.clear()

    async def _keep_loaded(self) -> None:
        while True:
            self._has_more_to_load.clear()
            try:
                await self._load_from_catalog()
                failure = None
            except Exception as error:
                failure = describe_error(error)
            try:
                await self._load_earlier_versions(catalog_is_unusable=bool(failure))
            except Exception as error:
                failure = failure or describe_error(error)
            self._note_load_failure(failure)
            self.has_tried_to_load.set()
            with suppress(TimeoutError):
                timeout_s = _LOAD_AGAIN_AFTER_S if failure else None
                await asyncio.wait_for(self._has_more_to_load.wait(), timeout_s)

    async def _load_from_catalog(self) -> None:
        config = self.entry.config
        if not config or config == self._loaded_config:
            return
        model = await model_loading.load_new(config)
        if not self._newest or self._newest.id != config.version:
            self._health = Health()
        self._loaded_config = config
        self._newest = self._add_version(config.version, model)
        self._refresh()

    async def _load_earlier_versions(self, catalog_is_unusable: bool) -> None:
        """Load what other routers still serve, which one that started after an edit lacks."""
        name = self.entry.name
        needs_latest = not self._newest and (catalog_is_unusable or self.entry.problem)
        if needs_latest and (latest := await model_loading.load_recorded(name, LATEST)):
            self._newest = self._add_version(*latest)
            self._refresh()
        for id in self._versions_to_load():
            if recorded := await model_loading.load_recorded(name, id):
                self._add_version(*recorded)
                self._refresh()
            elif not self._has_more_to_load.is_set():
                raise ConfigError(f"engines run version {id}, which is not the one in the catalog")

    def _add_version(self, id: str, model: Model) -> ModelVersion:
        """A version that is loaded again, as for a new template, keeps its links to the engines."""
        engine = self.engines.get(id) or self._new_engine(model.config)
        engine.reconfigure(model.config)
        version = ModelVersion(id, model, engine)
        self.engines = self.engines | {id: engine}
        self._versions = self._versions | {id: version}
        return version

    def _new_engine(self, config: ModelConfig) -> RemoteEngine:
        if config.prefill and not self.prefill:
            address = self.deployment.address._replace(name=prefill_name(config.name))
            self.prefill = EngineDeployment(address, self._socket, self._status, self._refresh)
        return RemoteEngine(self.deployment, self.prefill if config.prefill else None, config)

    def _note_load_failure(self, failure: str | None) -> None:
        if failure and failure != self._load_failure:
            logger.error("%s cannot be loaded: %s", self.entry.name, failure)
        self._load_failure = failure
        self._refresh()

    async def _watch_health(self) -> None:
        while True:
            pause_s = _ASK_SERVE_AFTER_FAILURE_S if self._health.failure else _ASK_SERVE_EVERY_S
            await asyncio.sleep(pause_s)
            if self._is_waiting_for_serve():
                self._health = await self.deployment.health(max_age_s=_ASK_SERVE_EVERY_S)
                self._refresh()

    def _is_waiting_for_serve(self) -> bool:
        if not self._newest:
            return False
        if not self._health.is_settled:
            return True
        may_have_none = not self._newest.model.config.replicas.min
        is_idle = may_have_none and self.deployment.backlog.is_empty
        return not self.deployment.replicas and not is_idle
