"""The accounting that all the requests of one router share."""

import asyncio
from collections.abc import Awaitable, Callable

from callgate_router.accounting.budget_metrics import BudgetMetrics
from callgate_router.accounting.capture_store import CaptureStore
from callgate_router.accounting.metrics import Metrics
from callgate_router.accounting.record_writer import RecordWriter
from callgate_router.accounting.request_line import RequestLines
from callgate_router.accounting.tracing import Tracer
from callgate_router.accounting.usage_log import UsageLog
from callgate_router.config.schema import ClusterConfig
from callgate_router.core.usage_record import UsageRecord
from callgate_router.storage.database import Database
from callgate_router.storage.valkey_store import ValkeyStore
from callgate_router.tenants.budget_ledger import BudgetLedger
from callgate_router.tenants.directory import TenantDirectory
from callgate_router.tenants.quotas import Quotas

_RETRY_EVERY_S = 1


class Accounting:
    """The quotas, budgets, metrics, logs, database and tracer that record each request."""

    def __init__(
        self,
        config: ClusterConfig,
        directory: TenantDirectory,
        store: ValkeyStore,
        database: Database,
    ) -> None:
        self.quotas = Quotas(store)
        self.budgets = BudgetLedger(database, store, directory, config.state_folder)
        self.records = RecordWriter(database, config.state_folder)
        self.captures = CaptureStore(database, config.retention)
        self.metrics = Metrics()
        self.tracer = Tracer(config.otlp_endpoint) if config.otlp_endpoint else None
        self._usage_log = UsageLog(config.usage_log)
        self._lines = RequestLines() if config.log_requests else None
        self._directory = directory
        self._database = database
        self._add_gauges(store)

    @property
    def tasks(self) -> dict[str, Callable[[], Awaitable[None]]]:
        """The background work, by its purpose."""
        tasks = {"settles quotas": self.quotas.run, "retries usage records": self._retry_usage_log}
        if not self._database.is_configured:
            return dict(tasks)
        return tasks | {
            "follows budgets": self.budgets.run,
            "saves usage records": self.records.keep_saving,
            "delivers usage records": self.records.keep_delivering,
            "writes captures": self.captures.writing.run,
        }

    def add_record(self, record: UsageRecord) -> None:
        """Write down a request that has ended.

        Without a file for the usage log, it goes to standard output, but only if there are tenants.
        """
        if self._usage_log.path or self._directory.has_tenants:
            self._usage_log.add(record)
        if self._database.is_configured:
            self.records.add(record)
        if self._lines:
            self._lines.print(record)

    async def flush(self) -> None:
        """Give the database what this router has recorded so far, within a few seconds."""
        if self._database.is_configured:
            await asyncio.gather(self.records.flush(), self.captures.flush())

    async def _retry_usage_log(self) -> None:
        while True:
            await asyncio.sleep(_RETRY_EVERY_S)
            self._usage_log.write_backlog()

    def _add_gauges(self, store: ValkeyStore) -> None:
        """Add the metrics that describe the router itself rather than its requests."""

        def add(name: str, description: str, value: Callable[[], float]) -> None:
            self.metrics.add_gauge(name, description).set_function(value)

        add("routers", "1 for each router.", lambda: 1)
        add(
            "tenants_in_force",
            "0 while the tenants' file has an edit that was refused.",
            lambda: not self._directory.refused_edit,
        )
        add(
            "unwritten_usage_records",
            "Usage records that wait for their file to take them.",
            lambda: self._usage_log.unwritten_count,
        )
        if store.is_configured:
            add(
                "store_up",
                "0 while the store does not answer, or refuses writes.",
                lambda: store.is_up,
            )
        if self._database.is_configured:
            add("database_up", "0 while the database cannot be used.", lambda: self._database.is_up)
            add(
                "spooled_usage_files",
                "Files of usage records that wait on this machine for the database.",
                lambda: self.records.waiting_files,
            )
            self.metrics.registry.register(BudgetMetrics(self.budgets, self._directory))
