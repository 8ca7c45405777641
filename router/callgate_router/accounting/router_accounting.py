"""The accounting that all the requests of one router share."""

import asyncio

from callgate_router.accounting.metrics import Metrics
from callgate_router.accounting.tracing import Tracer
from callgate_router.accounting.usage_log import UsageLog
from callgate_router.config.schema import ClusterConfig
from callgate_router.storage.valkey_store import ValkeyStore
from callgate_router.tenants.directory import TenantDirectory
from callgate_router.tenants.quotas import Quotas

_RETRY_EVERY_S = 1


class Accounting:
    """The quotas, metrics, usage log and tracer that record each request."""

    def __init__(
        self, config: ClusterConfig, directory: TenantDirectory, store: ValkeyStore
    ) -> None:
        self.quotas = Quotas(store)
        self.metrics = Metrics()
        self.tracer = Tracer(config.otlp_endpoint) if config.otlp_endpoint else None
        self._usage_log = UsageLog(config.usage_log)
        self._directory = directory
        _add_router_gauges(self.metrics, directory, store)
        unwritten = self.metrics.add_gauge(
            "unwritten_usage_records", "Usage records that wait for their file to take them."
        )
        unwritten.set_function(lambda: self._usage_log.unwritten_count)

    async def retry_usage_records(self) -> None:
        """Keep trying to write the records that could not be written, until cancelled."""
        while True:
            await asyncio.sleep(_RETRY_EVERY_S)
            self._usage_log.write_backlog()

    @property
    def usage_log(self) -> UsageLog | None:
        """The usage log, or None if no records are wanted.

        Without a configured file, records go to standard output, but only while there are tenants.
        """
        if self._usage_log.path or self._directory.has_tenants:
            return self._usage_log
        return None


def _add_router_gauges(metrics: Metrics, directory: TenantDirectory, store: ValkeyStore) -> None:
    """Add the metrics that describe the router itself rather than its requests."""
    metrics.add_gauge("routers", "1 for each router.").set(1)
    tenants_in_force = metrics.add_gauge(
        "tenants_in_force", "0 while the tenants' file has an edit that was refused."
    )
    tenants_in_force.set_function(lambda: not directory.refused_edit)
    if store.is_configured:
        store_up = metrics.add_gauge(
            "store_up", "0 while the store does not answer, or refuses writes."
        )
        store_up.set_function(lambda: store.is_up)
