"""The ledger that routers share, in Valkey. One script makes each change, by the store's own clock."""

import msgspec

from callgate_router.config.access import Limits
from callgate_router.store import Store
from callgate_router.tenants.ledger import Balance, Change

LEASE_S = 10  # A slot that its router stops renewing is free after this long.

_SCRIPT = """
local limits, change, lease = cjson.decode(ARGV[1]), cjson.decode(ARGV[2]), tonumber(ARGV[3])
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local account = redis.call('HMGET', KEYS[1], 'requests', 'tokens', 'at')
local function drained(used, per_minute)
  if not (used and per_minute) then return 0 end
  return math.max(0, used - per_minute * math.max(0, now - account[3]) / 60)
end
local function over(total, limit) return limit and total > limit and not change.force end
local requests = drained(account[1], limits.requests_per_minute)
local tokens = drained(account[2], limits.tokens_per_minute)
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now)
local refused =
  (#change.hold > 0 and over(redis.call('ZCARD', KEYS[2]) + #change.hold, limits.concurrent_requests) and 'concurrency')
  or (change.requests > 0 and over(requests + change.requests, limits.requests_per_minute) and 'requests')
  or (over(tokens + change.tokens, limits.tokens_per_minute) and 'tokens')
if not refused then
  requests, tokens = requests + change.requests, math.max(0, tokens + change.tokens)
  redis.call('HSET', KEYS[1], 'requests', requests, 'tokens', tokens, 'at', string.format('%.6f', now))
  redis.call('EXPIRE', KEYS[1], math.ceil(60 + 60 * tokens / (limits.tokens_per_minute or math.huge)))
  for _, slot in ipairs(change.hold) do redis.call('ZADD', KEYS[2], now + lease, slot) end
  for _, slot in ipairs(change.free) do redis.call('ZREM', KEYS[2], slot) end
  redis.call('EXPIRE', KEYS[2], math.ceil(lease))
end
return cjson.encode({requests = requests, tokens = tokens, refused = refused or nil})
"""


async def apply(store: Store, tenant: str, limits: Limits, change: Change) -> Balance:
    arguments = (limits.model_dump_json(exclude_none=True), msgspec.json.encode(change), LEASE_S)
    return msgspec.json.decode(await store.call(_SCRIPT, tenant, ["use", "slots"], *arguments), type=Balance)
