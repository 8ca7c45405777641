"""Keeping a private cluster in step with its configuration."""

import logging
import time

from ray import serve

from callgate_deployments.local.applications import TOKEN_CPUS, Applications
from callgate_deployments.local.config_file import Edit
from callgate_deployments.local.edits import describe_changes, keys_that_need_restart
from callgate_deployments.local.local_model import LocalModel
from callgate_deployments.local.machine import check_gpus, with_engines
from callgate_deployments.local.preflight import check_engine
from callgate_deployments.serve.names import application_name, deployment_name
from callgate_deployments.serve.status_messages import is_healthy, startup_failure
from callgate_router.config.access import AccessConfig
from callgate_router.config.catalog import CatalogConfig, as_catalog_keys
from callgate_router.config.schema import Config
from callgate_router.core.errors import ConfigError
from callgate_router.tenants.directory import TenantDirectory

_ASK_SERVE_EVERY_S = 1
_ASK_IDLE_SERVE_EVERY_S = 5  # While the only untried versions are those without replicas.


class Deployer:
    """The models and routes that are in force, and what is known about the latest edit.

    Making one prepares all models, and needs no Ray. It raises if none can be served.
    """

    def __init__(self, config: Config, console: logging.Logger) -> None:
        self._first_config = self._config = _for_this_machine(config)
        self._console = console
        self._refused_edit: str | None = None
        self._needs_restart: tuple[str, ...] = ()
        self._own_keys = _own_keys(config)
        self._deployed_state: object = None
        self._ask_serve_at = 0.0
        # Routers follow the tenants themselves. This does too, to show their edits on the console.
        self.tenants = TenantDirectory(config, config.served_names, log=console)
        self.models = {model.name: LocalModel(model, console) for model in self._config.models}
        self._prepare_all()

    def accept(self, edit: Edit) -> None:
        """Take an edit of the file, or refuse the whole of it."""
        try:
            if isinstance(edit, ConfigError):
                raise edit
            config = _for_this_machine(edit)
            check_gpus(config)
            self._check_tenants(config)
        except ConfigError as error:
            self._refused_edit = str(error)
            self._console.error("An edit is refused, and the models and routes stay. %s", error)
            return
        changes = describe_changes(self._config, config)
        if changes or self._refused_edit:
            summary = "; ".join(changes) or "the models and routes are as before"
            self._console.info("An edit is accepted: %s.", summary)
        self._update_models(config, retry_failed=config == self._config and not self._refused_edit)
        self._update_other_keys(config)
        self._config, self._refused_edit = config, None

    def step(self, applications: Applications) -> None:
        """Look at the models that are on their way, and tell Serve what has changed."""
        if time.monotonic() >= self._ask_serve_at:
            self._check_starting_models()
        for model in self.models.values():
            model.take_prepared_edit()
        entries = [model.entry for model in self.models.values()]
        state = (entries, self._config, self._refused_edit)
        if state == self._deployed_state:
            return
        catalog = CatalogConfig(
            models=tuple(map(as_catalog_keys, entries)),
            routes=self._config.routes,
            problems={entry.name: entry.problem for entry in entries if entry.problem},
            adapter_names={entry.name: entry.adapter_names for entry in entries},
            access=self._own_keys,
            refused_edit=self._refused_edit,
            needs_restart=self._needs_restart,
        )
        deployed = [entry.config for entry in entries if entry.config]
        applications.update(deployed, catalog, self._config.router.replicas)
        self._deployed_state = state
        self._ask_serve_at = time.monotonic() + _ASK_SERVE_EVERY_S

    def _prepare_all(self) -> None:
        models = list(self.models.values())
        if len(models) == 1:
            check_engine(models[0].wanted)  # A missing vLLM says more than a missing GPU.
        check_gpus(self._config)
        for model in models:
            model.prepare_now()
        if all(model.error for model in models):
            for model in models[1:]:
                model.report_error()
            raise models[0].error or AssertionError
        for model in models:
            if model.error:
                model.report_error()

    def _check_tenants(self, config: Config) -> None:
        """Refuse to remove a name that a tenant in force still lists."""
        if config.tenants_file == self._first_config.tenants_file:
            removed = set(self._config.served_names) - set(config.served_names)
            if removed:
                TenantDirectory(config, config.served_names)

    def _update_models(self, config: Config, retry_failed: bool) -> None:
        """A model that has failed is tried again only if the file is saved as it was."""
        earlier, self.models = self.models, {}
        for wanted in config.models:
            model = self.models[wanted.name] = earlier.get(wanted.name) or LocalModel(
                wanted, self._console
            )
            is_new = wanted.name not in earlier
            if is_new or wanted != model.wanted or (model.error and retry_failed):
                model.prepare_in_background(wanted)

    def _update_other_keys(self, config: Config) -> None:
        needs_restart = keys_that_need_restart(self._first_config.cluster, config.cluster)
        if needs_restart and needs_restart != self._needs_restart:
            self._console.warning(
                "These keys change only at a restart: %s.", ", ".join(needs_restart)
            )
        self._needs_restart = needs_restart
        if "tenants_file" not in needs_restart:
            self._own_keys = _own_keys(config)
        self.tenants.update(self._own_keys, config.served_names)

    def _check_starting_models(self) -> None:
        starting = [each for each in self.models.values() if each.deployed and not each.has_started]
        statuses = serve.status().applications if starting else {}
        is_idle = True
        for model in starting:
            name = model.wanted.name
            application = statuses.get(application_name(name))
            if not application or application.status in ("DEPLOYING", "DELETING"):
                is_idle = False  # Its deployments may still show the version before.
            elif failure := startup_failure(application, deployment_name(name)):
                model.go_back(ConfigError(failure))
            elif is_healthy(application, deployment_name(name)):
                states = application.deployments[deployment_name(name)].replica_states
                model.has_started = bool(states.get("RUNNING"))
        pause_s = _ASK_IDLE_SERVE_EVERY_S if is_idle else _ASK_SERVE_EVERY_S
        self._ask_serve_at = time.monotonic() + pause_s


def _for_this_machine(config: Config) -> Config:
    models = [
        model.model_copy(update={"cpus": TOKEN_CPUS}) for model in with_engines(config).models
    ]
    return config.model_copy(update={"models": tuple(models)})


def _own_keys(config: Config) -> AccessConfig:
    """The tenants and keys in the configuration itself, and not in its `tenants_file`."""
    return AccessConfig(**{key: getattr(config, key) for key in AccessConfig.model_fields})
