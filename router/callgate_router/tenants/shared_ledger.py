"""The ledger that all routers share, in Valkey. `ledger.py` explains its rules.

One Lua script makes each change, so changes are atomic. The script uses Valkey's clock, so the
routers' clocks need not agree. A slot is a lease here, so that a router that crashes does not hold
its slots for ever.
"""

import msgspec

from callgate_router.config.access import Limits
from callgate_router.storage.valkey_store import ValkeyStore
from callgate_router.tenants.ledger import Balance, Change

LEASE_S = 10  # A slot that its router stops renewing is free after this long.

_KEYS = (
    "use",  # A hash of the `requests` and `tokens` in use, and the time `at` which they were.
    "slots",  # A sorted set of the slots that are held, each scored by the end of its lease.
)

_APPLY_SCRIPT = """
local account_key, slots_key = KEYS[1], KEYS[2]
local limits = cjson.decode(ARGV[1])
local change = cjson.decode(ARGV[2])
local lease_s = tonumber(ARGV[3])

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local account = redis.call('HMGET', account_key, 'requests', 'tokens', 'at')

local function left_after_draining(used, limit_per_minute)
  if not (used and limit_per_minute) then return 0 end
  local elapsed_s = math.max(0, now - account[3])
  return math.max(0, used - limit_per_minute * elapsed_s / 60)
end

local function exceeds(total, limit)
  return limit and total > limit and not change.ignore_limits
end

local requests = left_after_draining(account[1], limits.requests_per_minute)
local tokens = left_after_draining(account[2], limits.tokens_per_minute)
redis.call('ZREMRANGEBYSCORE', slots_key, '-inf', now)
for _, slot in ipairs(change.free_slots) do redis.call('ZREM', slots_key, slot) end

local new_slots = #change.hold_slots
local refused_by = nil
if new_slots > 0
    and exceeds(redis.call('ZCARD', slots_key) + new_slots, limits.concurrent_requests) then
  refused_by = 'concurrency'
elseif change.requests > 0 and exceeds(requests + change.requests, limits.requests_per_minute) then
  refused_by = 'requests'
elseif exceeds(tokens + change.tokens, limits.tokens_per_minute) then
  refused_by = 'tokens'
else
  requests = requests + change.requests
  tokens = math.max(0, tokens + change.tokens)
  local at = string.format('%.6f', now)
  redis.call('HSET', account_key, 'requests', requests, 'tokens', tokens, 'at', at)
  -- The account expires once it has drained. Requests take at most a minute, but tokens can take
  -- longer, because a tenant can be in debt.
  local tokens_drain_s = 60 * tokens / (limits.tokens_per_minute or math.huge)
  redis.call('EXPIRE', account_key, math.ceil(60 + tokens_drain_s))

  for _, slot in ipairs(change.hold_slots) do redis.call('ZADD', slots_key, now + lease_s, slot) end
  redis.call('EXPIRE', slots_key, math.ceil(lease_s))
end
return cjson.encode({requests = requests, tokens = tokens, refused_by = refused_by})
"""


class SharedLedger:
    """The accounts of all tenants in Valkey. They count the requests of every router."""

    def __init__(self, store: ValkeyStore) -> None:
        self._store = store

    async def apply(self, tenant: str, limits: Limits, change: Change) -> Balance:
        """Do what `LocalLedger.apply` does, or raise `StoreUnavailable`."""
        limits_json = limits.model_dump_json(exclude_none=True)
        balance_json = await self._store.run_script(
            _APPLY_SCRIPT,
            tenant=tenant,
            keys=_KEYS,
            arguments=(limits_json, msgspec.json.encode(change), LEASE_S),
        )
        return msgspec.json.decode(balance_json, type=Balance)
