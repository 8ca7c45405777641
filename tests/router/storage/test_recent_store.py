"""The store of recent values, in Valkey and in a router's memory."""

import asyncio

from callgate_router.storage.recent_store import RecentStore
from callgate_router.storage.valkey_store import ValkeyStore
from tests.support.tenants import needs_valkey, valkey


@needs_valkey
def test_a_tenants_new_values_evict_only_its_own_oldest():
    async def remaining(url):
        store = RecentStore(ValkeyStore(url), "test", budget_bytes=1000, ttl_s=60)
        await store.swap("b", [], [b"0"], b"theirs")
        for key in b"0120345":
            await store.swap("a", [], [bytes([key])], b"mine")
        kept = [key for key in range(6) if await store.swap("a", [b"%d" % key])]
        return kept, await store.swap("b", [b"1", b"0"])

    with valkey() as store:
        for url in (store.url, None):
            assert asyncio.run(remaining(url)) == ([0, 3, 4, 5], b"theirs")
