"""Small values that all routers share for a while, within a budget for each tenant."""

from collections import defaultdict
from collections.abc import Sequence

from cachetools import TTLCache

from callgate_router.storage.valkey_store import StoreUnavailable, ValkeyStore

_BYTES_PER_KEY = 200  # What a key costs beside its value.

_SWAP_SCRIPT = """
local values, times, total_key = KEYS[1], KEYS[2], KEYS[3]
local budget, ttl_s, key_bytes = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local value, last_read = ARGV[4], 5 + tonumber(ARGV[5])

local found = false
for index = 6, last_read do
  found = found or redis.call('HGET', values, ARGV[index])
end
if last_read == #ARGV then
  return found
end

local function size_of(key)
  local length = redis.call('HSTRLEN', values, key)
  return length > 0 and length + key_bytes or 0
end

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
-- Valkey may evict any of the three keys alone, and the others would then be wrong.
if redis.call('EXISTS', values, times, total_key) < 3 then
  redis.call('UNLINK', values, times, total_key)
end
local total = tonumber(redis.call('GET', total_key) or 0)
for index = last_read + 1, #ARGV do
  total = total - size_of(ARGV[index]) + #value + key_bytes
  redis.call('HSET', values, ARGV[index], value)
  redis.call('ZADD', times, now, ARGV[index])
end
-- Many values may expire together, so a call drops only some of them.
for dropped = 0, math.huge do
  local oldest = redis.call('ZRANGE', times, 0, 0, 'WITHSCORES')
  if not oldest[1] or (total <= budget and (dropped >= 100 or oldest[2] + ttl_s > now)) then
    break
  end
  total = total - size_of(oldest[1])
  redis.call('HDEL', values, oldest[1])
  redis.call('ZREM', times, oldest[1])
end
redis.call('SET', total_key, total, 'EX', ttl_s)
redis.call('EXPIRE', values, ttl_s)
redis.call('EXPIRE', times, ttl_s)
return found
"""


class RecentStore:
    """Values go to Valkey, or to this router's memory while Valkey is absent or down.

    A tenant's new values evict its own oldest ones. Nothing may depend on finding one.
    """

    def __init__(self, store: ValkeyStore, name: str, budget_bytes: int, ttl_s: int) -> None:
        self._store = store
        self._budget_bytes = budget_bytes
        self._valkey_keys = [name, f"{name}-times", f"{name}-bytes"]
        self._settings = (budget_bytes, ttl_s, _BYTES_PER_KEY)
        self._local: defaultdict[str, TTLCache[bytes, bytes]] = defaultdict(
            lambda: TTLCache(budget_bytes, ttl_s, getsizeof=lambda it: len(it) + _BYTES_PER_KEY)
        )

    async def swap(
        self, tenant: str, read: Sequence[bytes], write: Sequence[bytes] = (), value: bytes = b""
    ) -> bytes | None:
        """Return the value of the first `read` key that has one, and then set the `write` keys."""
        if len(value) + _BYTES_PER_KEY > self._budget_bytes:
            write, value = (), b""
        try:
            found: bytes | None = await self._store.run_script(
                _SWAP_SCRIPT,
                tenant=tenant,
                keys=self._valkey_keys,
                arguments=(*self._settings, value, len(read), *read, *write),
            )
        except StoreUnavailable:
            local = self._local[tenant]
            found = next(filter(None, map(local.get, read)), None)
            local.update(dict.fromkeys(write, value))
        return found
