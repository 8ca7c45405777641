"""One model of `callgate serve`, on its way from the configuration's file to Serve."""

import logging
import threading
from concurrent.futures import Future

from callgate_deployments.local.preflight import check_engine, fetch_weights, load_model
from callgate_router.config.catalog import ModelEntry
from callgate_router.config.model import ROUTER_KEYS, ModelConfig
from callgate_router.core.errors import describe_error
from callgate_router.models.adapters import with_room_for_adapters
from callgate_router.models.loading import load_beside_others


class LocalModel:
    """What the file asks of a model, and what Serve is to run for it.

    An edit is prepared first: it is checked, and its files are fetched. Only then does it become
    `deployed`. If that version does not start, the one before takes its place again.
    """

    def __init__(self, wanted: ModelConfig, console: logging.Logger) -> None:
        self.wanted = wanted
        self.deployed: ModelConfig | None = None  # It names commits in place of branches.
        self.error: Exception | None = None  # Why `wanted` is not deployed.
        self.has_started = False  # Whether `deployed` has had a running replica.
        self._console = console
        self._earlier: ModelConfig | None = None
        self._prepared_by_version: dict[str, ModelConfig] = {}
        self._unpinned_by_version: dict[str, ModelConfig] = {}  # By the prepared one's version.
        self._preparation: Future[ModelConfig] | None = None

    @property
    def entry(self) -> ModelEntry:
        problem = describe_error(self.error) if self.error else None
        return ModelEntry(
            self.wanted.names, self.deployed, problem, adapter_names=self.wanted.adapter_names
        )

    def prepare_now(self) -> None:
        try:
            self.deployed = self._prepare(self.wanted)
        except Exception as error:
            self.error = error

    def prepare_in_background(self, wanted: ModelConfig) -> None:
        """Begin to prepare an edit. One that is still being prepared is forgotten."""
        self.wanted = wanted
        self._preparation = preparation = Future[ModelConfig]()

        def prepare() -> None:
            try:
                preparation.set_result(self._prepare(wanted))
            except Exception as error:
                preparation.set_exception(error)

        threading.Thread(target=prepare, daemon=True).start()

    def take_prepared_edit(self) -> None:
        if not (self._preparation and self._preparation.done()):
            return
        preparation, self._preparation = self._preparation, None
        try:
            prepared = preparation.result()
        except Exception as error:
            self.error = error
            self.report_error()
            return
        if self.deployed and self.deployed.version == prepared.version:
            self._console.info("%s is changed, and its engines go on.", prepared.name)
        else:
            self._console.info("Starting version %s of %s.", prepared.version, prepared.name)
            if self.has_started or not self._earlier:
                self._earlier = self.deployed
            self.has_started = False
        self.deployed, self.error = prepared, None

    def go_back(self, error: Exception) -> None:
        """Give up the deployed version, which does not start."""
        self.deployed, self._earlier = self._earlier, None
        self.error = error
        self.report_error()

    def report_error(self) -> None:
        consequence = "It stays as it was" if self.deployed else "It is not served"
        self._console.error(
            "%s cannot be loaded. %s. %s", self.wanted.name, consequence, self.entry.problem
        )

    def _prepare(self, wanted: ModelConfig) -> ModelConfig:
        running = self._unpinned_by_version[self.deployed.version] if self.deployed else None
        wanted = with_room_for_adapters(wanted, running)
        # A version keeps its commits, or a new alias could bring new weights.
        if known := self._prepared_by_version.get(wanted.version):
            prepared = known.model_copy(update={key: getattr(wanted, key) for key in ROUTER_KEYS})
            return load_beside_others(prepared).config
        check_engine(wanted)
        prepared = load_model(wanted).config
        fetch_weights(prepared)
        self._prepared_by_version[wanted.version] = prepared
        self._unpinned_by_version[prepared.version] = wanted
        return prepared
