"""Limits across routers. The store decides while it answers, and this router's own ledger while it does not."""

import asyncio

from msgspec.structs import replace

from callgate_router.config.access import Limits
from callgate_router.store import NoStore, Store
from callgate_router.tenants import shared_ledger
from callgate_router.tenants.ledger import Balance, Change, LocalLedger
from callgate_router.tenants.tenant import Tenant

SETTLE_EVERY_S = 0.5


class Quotas:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._local = LocalLedger()
        self._limits: dict[str, Limits] = {}
        self._owed: dict[str, Change] = {}  # Not yet in any ledger.
        self._settling = asyncio.Lock()  # So that no renewal overtakes the release of its slot.

    async def claim(self, tenant: Tenant, change: Change) -> Balance:
        self._limits[tenant.name] = tenant.limits
        if not (balance := await self._share(tenant.name, change)):
            return self._local.apply(tenant.name, tenant.limits, change)
        if not balance.refused:
            self._local.apply(tenant.name, tenant.limits, replace(change, force=True))
        return balance

    def owed(self, tenant: Tenant) -> Change:
        """Add to this what is used or given back after a claim. It is settled within `SETTLE_EVERY_S`."""
        return self._owed.get(tenant.name) or self._owed.setdefault(tenant.name, Change(force=True))

    async def settle(self, renew: bool = False) -> None:
        async with self._settling:
            owed, self._owed = self._owed, {}
            for name, change in owed.items():
                self._local.apply(name, self._limits[name], change)
            for name in self._limits if renew else ():
                if slots := self._local.slots(name):
                    owed[name] = replace(owed.get(name) or Change(force=True), hold=slots)
            if self._store.is_up:
                await asyncio.gather(*(self._share(name, change) for name, change in owed.items()))

    async def run(self) -> None:
        while True:
            await self.settle(renew=True)
            await asyncio.sleep(SETTLE_EVERY_S)

    async def _share(self, tenant: str, change: Change) -> Balance | None:
        try:
            return await shared_ledger.apply(self._store, tenant, self._limits[tenant], change)
        except NoStore:
            return None
