"""Tenants' daily and monthly budgets, in tokens or in cost.

What a tenant has spent is in three places:

- The database has the true sum, a second or two late. Every router polls it.
- Each router counts its own requests on top of that.
- Valkey, if there is one, counts the requests of all routers at once.

Both counts are raised to the database's sum whenever they are below it. So either may be lost, and
neither needs to know which requests the database has yet. A request must fit under both.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from callgate_router.core.errors import RequestError
from callgate_router.storage.database import Database, DatabaseUnavailable
from callgate_router.storage.last_known import LastKnown
from callgate_router.storage.usage_reports import spending_since
from callgate_router.storage.valkey_store import StoreUnavailable, ValkeyStore
from callgate_router.tenants.budget import Budget, Spending, budgets_of
from callgate_router.tenants.directory import TenantDirectory
from callgate_router.tenants.tenant import Tenant

POLL_EVERY_S = 1

# Each of KEYS is the count of one budget. Returns the number of the one that refuses, or 0.
_CHARGE_SCRIPT = """
local charges = cjson.decode(ARGV[1])
local totals = {}
for i, charge in ipairs(charges) do
  local spent = math.max(tonumber(redis.call('GET', KEYS[i])) or 0, charge.recorded)
  totals[i] = spent + charge.amount
  if charge.limit ~= cjson.null and (spent >= charge.limit or totals[i] > charge.limit) then
    return i
  end
end
for i, total in ipairs(totals) do
  redis.call('SET', KEYS[i], string.format('%.17g', total), 'EX', 32 * 86400)
end
return 0
"""


class BudgetLedger:
    """What each tenant with a budget has spent, as far as this router knows."""

    def __init__(
        self, database: Database, store: ValkeyStore, directory: TenantDirectory, state_folder: Path
    ) -> None:
        self._lane = database.lane_for_task("budgets")
        self._store = store
        self._directory = directory
        self._last_known = LastKnown(state_folder / "spending.json", dict[str, dict[str, float]])
        # These two are by the tenant's name, and then by `Budget.counter`.
        self._recorded: dict[str, dict[str, float]] = {}
        self._counted = defaultdict[str, defaultdict[str, float]](lambda: defaultdict(float))
        if database.is_configured:
            self._set_recorded(self._last_known.load() or {})

    def spent(self, tenant: Tenant, budget: Budget) -> float:
        return self._counted[tenant.name][budget.counter]

    def check(self, tenant: Tenant, wanted: Spending) -> None:
        """Raise a 429 if this router alone knows that a budget has too little left."""
        for budget in budgets_of(tenant):
            spent = self.spent(tenant, budget)
            if spent >= budget.limit or spent + budget.amount_of(wanted) > budget.limit:
                raise budget.refusal()

    async def claim(self, tenant: Tenant, wanted: Spending) -> None:
        """Charge an amount, or raise a 429 and charge nothing."""
        self.check(tenant, wanted)
        self._count(tenant, wanted)
        if refusing := await self._share(tenant, wanted, may_refuse=True):
            self._count(tenant, Spending().minus(wanted))
            raise refusing.refusal()

    async def charge(self, tenant: Tenant, used: Spending) -> None:
        """Charge an amount whatever is left, or refund it if it is negative."""
        self._count(tenant, used)
        await self._share(tenant, used, may_refuse=False)

    async def run(self) -> None:
        """Follow the database until cancelled."""
        while True:
            await self.poll()
            await asyncio.sleep(POLL_EVERY_S)

    async def poll(self) -> None:
        budgets = {name: budgets_of(tenant) for name, tenant in self._directory.tenants.items()}
        names = [name for name in budgets if budgets[name]]
        if not names:
            return
        first_day = min(budget.first_day for name in names for budget in budgets[name])
        with suppress(DatabaseUnavailable):
            rows = await self._lane.read(
                partial(spending_since, first_day=first_day, tenants=names)
            )
            recorded = defaultdict[str, defaultdict[str, float]](lambda: defaultdict(float))
            for name, day, tokens, cost in rows:
                for budget in budgets[name]:
                    if budget.first_day <= day <= budget.day:
                        recorded[name][budget.counter] += budget.amount_of(Spending(tokens, cost))
            has_changed = recorded != self._recorded
            self._set_recorded({name: dict(sums) for name, sums in recorded.items()})
            if has_changed:
                await self._last_known.save(self._recorded)

    def _set_recorded(self, recorded: dict[str, dict[str, float]]) -> None:
        self._recorded = recorded
        for name, sums in recorded.items():
            counted = self._counted[name]
            for counter, amount in sums.items():
                counted[counter] = max(counted[counter], amount)

    def _count(self, tenant: Tenant, change: Spending) -> None:
        counted = self._counted[tenant.name]
        for budget in budgets_of(tenant):
            counted[budget.counter] = max(0, counted[budget.counter] + budget.amount_of(change))

    async def _share(self, tenant: Tenant, change: Spending, may_refuse: bool) -> Budget | None:
        """Apply a change in Valkey, if it is there. Return the budget that refuses it, if any."""
        budgets = budgets_of(tenant)
        recorded = self._recorded.get(tenant.name, {})
        charges = [
            {
                "amount": budget.amount_of(change),
                "recorded": recorded.get(budget.counter, 0),
                "limit": budget.limit if may_refuse else None,
            }
            for budget in budgets
        ]
        with suppress(StoreUnavailable):
            number: int = await self._store.run_script(
                _CHARGE_SCRIPT,
                tenant=tenant.name,
                keys=[budget.counter for budget in budgets],
                arguments=[msgspec.json.encode(charges)],
            )
            return budgets[number - 1] if number else None
        return None


class BudgetCharge:
    """What one request has been charged against its tenant's budgets."""

    def __init__(self, ledger: BudgetLedger, tenant: Tenant) -> None:
        self._ledger = ledger
        self._tenant = tenant
        self._applies = bool(tenant.limits.budgets)
        self._charged = Spending()

    def check(self) -> None:
        """Raise a 429 if a budget is spent. This comes before any work on the prompt."""
        if self._applies:
            self._ledger.check(self._tenant, Spending())

    async def claim(self, prompt: Spending) -> None:
        """Charge the prompt, in place of that for any model tried before, or raise a 429."""
        if not self._applies:
            return
        await self.settle(Spending())
        self._charged = prompt  # First, so that it is refunded if the request is cancelled here.
        try:
            await self._ledger.claim(self._tenant, prompt)
        except RequestError:
            self._charged = Spending()
            raise

    async def settle(self, used: Spending) -> None:
        """Correct the charge to all that the request has used so far. It is never refused."""
        if self._applies and used != self._charged:
            change, self._charged = used.minus(self._charged), used
            await self._ledger.charge(self._tenant, change)
