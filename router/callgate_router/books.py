"""All the places in which a request is written down."""

from callgate_router.config.schema import Config
from callgate_router.metrics import Metrics
from callgate_router.store import Store
from callgate_router.tenants.directory import Directory
from callgate_router.tenants.quotas import Quotas
from callgate_router.tenants.usage_log import UsageLog
from callgate_router.tracing import Tracer


class Books:
    def __init__(self, config: Config, directory: Directory, store: Store) -> None:
        self.quotas = Quotas(store)
        self.metrics = Metrics()
        self.tracer = Tracer(config.otlp_endpoint) if config.otlp_endpoint else None
        self._usage_log = UsageLog(config.usage_log)
        self._directory = directory
        self.metrics.gauge("routers", "1 for each router.").set(1)
        in_force = self.metrics.gauge("tenants_in_force", "0 while the tenants' file has an edit that was refused.")
        in_force.set_function(lambda: not directory.problem)
        if store.exists:
            self.metrics.gauge("store_up", "0 while the store does not answer.").set_function(lambda: store.is_up)

    @property
    def usage_log(self) -> UsageLog | None:
        return self._usage_log if self._usage_log.path or self._directory.has_tenants else None
