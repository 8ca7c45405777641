"""The enforcement of tenants' limits across routers."""

import asyncio
from collections import defaultdict

from msgspec.structs import replace

from callgate_router.config.access import Limits
from callgate_router.storage.valkey_store import StoreUnavailable, ValkeyStore
from callgate_router.tenants.ledger import Balance, Change, LocalLedger
from callgate_router.tenants.shared_ledger import SharedLedger
from callgate_router.tenants.tenant import Tenant

SETTLE_EVERY_S = 0.5
# In a long outage, later slots were never in the store, and earlier ones have run out of lease.
_MAX_UNFREED_SLOTS = 4096


class Quotas:
    """The quotas of all tenants, kept in both the shared ledger and this router's local one.

    The shared ledger decides while the store answers. The local one is kept up to date, so that it
    can take over when the store does not.

    Only a claim can be refused. What a request uses or gives back afterwards is collected in memory
    and settled in batches, so that a token costs no call to the store.
    """

    def __init__(self, store: ValkeyStore) -> None:
        self._store = store
        self._local_ledger = LocalLedger()
        self._shared_ledger = SharedLedger(store)
        # These three are by the tenant's name.
        self._limits: dict[str, Limits] = {}  # As of the tenant's latest claim.
        self._unsettled: dict[str, Change] = {}  # Not yet in either ledger.
        # Slots that were released while the store was down, and that it may still count.
        self._unfreed_slots: defaultdict[str, list[str]] = defaultdict(list)
        self._next_settlement: asyncio.Task[None] | None = None
        self._renewal_is_due = False
        # Without this lock, the renewal of a slot could reach the store after the slot's release.
        self._settle_lock = asyncio.Lock()

    async def claim(self, tenant: Tenant, change: Change) -> Balance:
        """Apply a change now unless a limit refuses it, and return the tenant's balance."""
        self._limits[tenant.name] = tenant.limits
        balance = await self._try_shared_ledger(tenant.name, change)
        if balance is None:
            return self._local_ledger.apply(tenant.name, tenant.limits, change)
        if not balance.refused_by:
            granted = replace(change, ignore_limits=True)
            self._local_ledger.apply(tenant.name, tenant.limits, granted)
        return balance

    def unsettled(self, tenant: Tenant) -> Change:
        """Return the change that the next `settle` will apply, for the caller to add to.

        The tenant must have made a claim before. This runs for every token.
        """
        change = self._unsettled.get(tenant.name)
        if change is None:
            change = Change(ignore_limits=True)
            self._unsettled[tenant.name] = change
        return change

    async def settle(self) -> None:
        """Apply all unsettled changes to both ledgers. Cancelling this does not stop that.

        All who call this during one round trip to the store share the next.
        """
        if not self._next_settlement:
            self._next_settlement = asyncio.create_task(self._settle())
        await asyncio.shield(self._next_settlement)

    async def run(self) -> None:
        """Settle changes and renew the leases of this router's slots, until cancelled."""
        while True:
            self._renewal_is_due = True
            await self.settle()
            await asyncio.sleep(SETTLE_EVERY_S)

    async def _settle(self) -> None:
        async with self._settle_lock:
            self._next_settlement = None
            changes = self._unsettled
            self._unsettled = {}
            for name, change in changes.items():
                self._local_ledger.apply(name, self._limits[name], change)
            if not self._store.is_configured:
                return
            if self._renewal_is_due:
                self._renewal_is_due = False
                self._add_slot_renewals(changes)
            await asyncio.gather(
                *(self._try_shared_ledger(name, change) for name, change in changes.items())
            )

    def _add_slot_renewals(self, changes: dict[str, Change]) -> None:
        for name in self._limits:
            slots = self._local_ledger.held_slots(name)
            if slots or self._unfreed_slots[name]:
                change = changes.get(name) or Change(ignore_limits=True)
                changes[name] = replace(change, hold_slots=slots)

    async def _try_shared_ledger(self, tenant_name: str, change: Change) -> Balance | None:
        """Apply a change to the shared ledger. Return None if the store is unavailable."""
        unfreed = self._unfreed_slots[tenant_name]
        try:
            if not self._store.is_up:
                raise StoreUnavailable
            freed = set(unfreed)
            whole = replace(change, free_slots=[*change.free_slots, *freed]) if freed else change
            balance = await self._shared_ledger.apply(tenant_name, self._limits[tenant_name], whole)
        except StoreUnavailable:
            unfreed += change.free_slots[: _MAX_UNFREED_SLOTS - len(unfreed)]
            return None
        unfreed[:] = [slot for slot in unfreed if slot not in freed]
        return balance
