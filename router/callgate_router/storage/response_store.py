"""The storage for responses that the Responses API keeps for later requests."""

from collections import defaultdict

from cachetools import TTLCache

from callgate_router.config.schema import StoredResponses
from callgate_router.core.errors import RequestError
from callgate_router.core.sized_cache import BYTES_PER_MB
from callgate_router.storage.valkey_store import StoreUnavailable, ValkeyStore

# The scripts get the keys that `_valkey_keys` lists.
_PUT_SCRIPT = """
local record_key, index_key, total_key = KEYS[1], KEYS[2], KEYS[3]
local size = #ARGV[1]
local budget = tonumber(ARGV[2])
local ttl_ms = ARGV[3]

local total = redis.call('INCRBY', total_key, size)
while total > budget do
  local oldest = redis.call('LPOP', index_key)
  if not oldest then
    total = size
    break
  end
  local oldest_size, oldest_key = string.match(oldest, '^(%d+) (.*)$')
  redis.call('DEL', oldest_key)
  total = total - oldest_size
end

redis.call('SET', record_key, ARGV[1], 'PX', ttl_ms)
redis.call('RPUSH', index_key, size .. ' ' .. record_key)
redis.call('PEXPIRE', index_key, ttl_ms)
redis.call('SET', total_key, total, 'PX', ttl_ms)
"""
_GET_SCRIPT = "return redis.call('GET', KEYS[1])"
_DELETE_SCRIPT = """
local record_key, index_key, total_key = KEYS[1], KEYS[2], KEYS[3]
local size = redis.call('STRLEN', record_key)
if size > 0 and redis.call('LREM', index_key, -1, size .. ' ' .. record_key) > 0 then
  redis.call('DECRBY', total_key, size)
end
return redis.call('DEL', record_key)
"""


def _valkey_keys(id: str) -> list[str]:
    return [
        f"record:{id}",  # The record itself.
        "records",  # The index: a list of "SIZE KEY" for the tenant's records, oldest first.
        "record-bytes",  # The total of the sizes in the index.
    ]


class ResponseStore:
    """The stored responses of all tenants, as opaque records that expire after a while.

    Records go to Valkey, or to this router's memory while Valkey is absent or down. Each tenant has
    a budget of bytes, and a new record evicts that tenant's oldest ones to stay within it.
    """

    def __init__(self, store: ValkeyStore, config: StoredResponses) -> None:
        self._store = store
        self._budget_bytes = int(config.mb_per_tenant * BYTES_PER_MB)
        self._ttl_ms = max(1, int(config.ttl_s * 1000))
        self._local_records: defaultdict[str, TTLCache[str, bytes]] = defaultdict(
            lambda: TTLCache(self._budget_bytes, config.ttl_s, getsizeof=len)
        )

    async def put(self, tenant: str, id: str, record: bytes) -> None:
        """Store a record, unless it is larger than the tenant's whole budget."""
        if len(record) > self._budget_bytes:
            return
        try:
            await self._store.run_script(
                _PUT_SCRIPT,
                tenant=tenant,
                keys=_valkey_keys(id),
                arguments=(record, self._budget_bytes, self._ttl_ms),
            )
        except StoreUnavailable:
            self._local_records[tenant][id] = record

    async def get(self, tenant: str, id: str) -> bytes | None:
        """Return a record, or None if the tenant has none with this id."""
        record: bytes | None = self._local_records[tenant].get(id)
        if record:
            return record
        try:
            record = await self._store.run_script(_GET_SCRIPT, tenant=tenant, keys=_valkey_keys(id))
        except StoreUnavailable:
            self._raise_if_store_is_down()
        return record

    async def delete(self, tenant: str, id: str) -> bool:
        """Delete a record, and return whether it existed."""
        if self._local_records[tenant].pop(id, None) is not None:
            return True
        keys = _valkey_keys(id)
        try:
            return bool(await self._store.run_script(_DELETE_SCRIPT, tenant=tenant, keys=keys))
        except StoreUnavailable:
            self._raise_if_store_is_down()
            return False

    def _raise_if_store_is_down(self) -> None:
        """Raise a 503 if Valkey is down: a record that this router lacks may still be there."""
        if self._store.is_down:
            message = "The store of responses does not answer, or refuses writes."
            raise RequestError(message, status=503, code="store_unavailable")
