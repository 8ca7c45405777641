"""Records that tenants keep for a while: in the store, or in this router while there is none.

Each tenant has a budget, within which new records displace its oldest.
"""

from collections import defaultdict
from contextlib import suppress

from cachetools import TTLCache

from callgate_router.config.schema import StoredResponses
from callgate_router.errors import RequestError
from callgate_router.store import NoStore, Store

_PUT = """
local size, budget, ttl = #ARGV[1], tonumber(ARGV[2]), ARGV[3]
local total = redis.call('INCRBY', KEYS[3], size)
while total > budget do
  local oldest = redis.call('LPOP', KEYS[2])
  if not oldest then total = size break end
  local bytes, key = string.match(oldest, '^(%d+) (.*)$')
  redis.call('DEL', key)
  total = total - bytes
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ttl)
redis.call('RPUSH', KEYS[2], size .. ' ' .. KEYS[1])
redis.call('PEXPIRE', KEYS[2], ttl)
redis.call('SET', KEYS[3], total, 'PX', ttl)
"""
_GET = "return redis.call('GET', KEYS[1])"
_DELETE = """
local size = redis.call('STRLEN', KEYS[1])
if size > 0 and redis.call('LREM', KEYS[2], -1, size .. ' ' .. KEYS[1]) > 0 then redis.call('DECRBY', KEYS[3], size) end
return redis.call('DEL', KEYS[1])
"""


def _keys(id: str) -> list[str]:
    return [f"record:{id}", "records", "record-bytes"]


class Archive:
    def __init__(self, store: Store, config: StoredResponses) -> None:
        self._store = store
        self._budget = int(config.mb_per_tenant * 2**20)
        self._ttl_ms = max(1, int(config.ttl_s * 1000))
        self._local: defaultdict[str, TTLCache[str, bytes]] = defaultdict(
            lambda: TTLCache(self._budget, config.ttl_s, getsizeof=len)
        )

    async def put(self, tenant: str, id: str, record: bytes) -> None:
        """One that is larger than the whole budget is not kept."""
        if len(record) > self._budget:
            return
        try:
            await self._store.call(_PUT, tenant, _keys(id), record, self._budget, self._ttl_ms)
        except NoStore:
            self._local[tenant][id] = record

    async def get(self, tenant: str, id: str) -> bytes | None:
        record: bytes | None = self._local[tenant].get(id)
        with suppress(NoStore):
            return record or await self._store.call(_GET, tenant, _keys(id))
        self._check_store(bool(record))
        return record

    async def delete(self, tenant: str, id: str) -> bool:
        found = self._local[tenant].pop(id, None) is not None
        with suppress(NoStore):
            return found or bool(await self._store.call(_DELETE, tenant, _keys(id)))
        self._check_store(found)
        return found

    def _check_store(self, found: bool) -> None:
        if self._store.is_down and not found:
            raise RequestError("The store of responses does not answer.", status=503, code="store_unavailable")
