"""The gauge of how much of each budget is spent."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from callgate_router.tenants.budget import budgets_of
from callgate_router.tenants.budget_ledger import BudgetLedger
from callgate_router.tenants.directory import TenantDirectory


class BudgetMetrics(Collector):
    """It reads the tenants at each scrape, so a budget that is removed leaves no series."""

    def __init__(self, ledger: BudgetLedger, directory: TenantDirectory) -> None:
        self._ledger = ledger
        self._directory = directory

    def collect(self) -> Iterator[Metric]:
        used = GaugeMetricFamily(
            "callgate_budget_used_ratio",
            "The share of a tenant's budget that is spent in this day or month.",
            labels=["tenant", "budget"],
        )
        for tenant in self._directory.tenants.values():
            for budget in budgets_of(tenant):
                share = self._ledger.spent(tenant, budget) / budget.limit
                used.add_metric([tenant.name, budget.name], share)
        yield used
