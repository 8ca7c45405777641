"""Limits across routers. The store decides while it answers, and this router's own ledger while it does not."""

import asyncio
import logging

from msgspec.structs import replace
from valkey.exceptions import ValkeyError

from callgate_router.config.access import Limits
from callgate_router.tenants.ledger import Balance, Change, LocalLedger
from callgate_router.tenants.shared_ledger import SharedLedger
from callgate_router.tenants.tenant import Tenant

logger = logging.getLogger(__name__)

SETTLE_EVERY_S = 0.5
_STORE_TIMEOUT_S = 1.0


class Quotas:
    def __init__(self, store: str | None) -> None:
        self.store_is_up = bool(store)
        self._local = LocalLedger()
        self._shared = SharedLedger(store) if store else None
        self._limits: dict[str, Limits] = {}
        self._owed: dict[str, Change] = {}  # Not yet in any ledger.
        self._settling = asyncio.Lock()  # So that no renewal overtakes the release of its slot.

    async def claim(self, tenant: Tenant, change: Change) -> Balance:
        self._limits[tenant.name] = tenant.limits
        if not (self.store_is_up and (balance := await self._share(tenant.name, change))):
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
            if self.store_is_up:
                await asyncio.gather(*(self._share(name, change) for name, change in owed.items()))

    async def run(self) -> None:
        try:
            while True:
                if self._shared and await self._share("", Change()) and not self.store_is_up:
                    logger.warning("The store is back, and limits are shared again.")
                    self.store_is_up = True
                await self.settle(renew=True)
                await asyncio.sleep(SETTLE_EVERY_S)
        finally:
            if self._shared:
                await self._shared.close()

    async def _share(self, tenant: str, change: Change) -> Balance | None:
        assert self._shared
        try:
            async with asyncio.timeout(_STORE_TIMEOUT_S):
                return await self._shared.apply(tenant, self._limits.get(tenant) or Limits(), change)
        except (ValkeyError, OSError) as error:
            if self.store_is_up:
                logger.error("The store does not answer, so each router applies the limits by itself: %r", error)
            self.store_is_up = False
            return None
