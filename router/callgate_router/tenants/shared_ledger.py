"""The ledger that all routers share, in Valkey. `ledger.py` explains its rules.

One Lua script makes the changes, so they are atomic. The script uses Valkey's clock, so the
routers' clocks need not agree. A slot is a lease here, so that a router that crashes does not hold
its slots for ever.
"""

import asyncio
from collections import defaultdict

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
local changes = cjson.decode(ARGV[2])
local lease_s = tonumber(ARGV[3])

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local account = redis.call('HMGET', account_key, 'requests', 'tokens', 'at')

local function left_after_draining(used, limit_per_minute)
  if not (used and limit_per_minute) then return 0 end
  local elapsed_s = math.max(0, now - account[3])
  return math.max(0, used - limit_per_minute * elapsed_s / 60)
end

local requests = left_after_draining(account[1], limits.requests_per_minute)
local tokens = left_after_draining(account[2], limits.tokens_per_minute)
redis.call('ZREMRANGEBYSCORE', slots_key, '-inf', now)

local function exceeds(total, limit)
  return limit and total > limit
end

local function exceeded_limit(change)
  local new_slots = #change.hold_slots
  if new_slots > 0
      and exceeds(redis.call('ZCARD', slots_key) + new_slots, limits.concurrent_requests) then
    return 'concurrency'
  elseif change.requests > 0
      and exceeds(requests + change.requests, limits.requests_per_minute) then
    return 'requests'
  elseif exceeds(tokens + change.tokens, limits.tokens_per_minute) then
    return 'tokens'
  end
end

local balances = {}
for index, change in ipairs(changes) do
  for _, slot in ipairs(change.free_slots) do redis.call('ZREM', slots_key, slot) end
  local refused_by = not change.ignore_limits and exceeded_limit(change) or nil
  if not refused_by then
    requests = requests + change.requests
    tokens = math.max(0, tokens + change.tokens)
    for _, slot in ipairs(change.hold_slots) do
      redis.call('ZADD', slots_key, now + lease_s, slot)
    end
  end
  balances[index] = {requests = requests, tokens = tokens, refused_by = refused_by}
end

local at = string.format('%.6f', now)
redis.call('HSET', account_key, 'requests', requests, 'tokens', tokens, 'at', at)
-- The account expires once it has drained. Requests take at most a minute, but tokens can take
-- longer, because a tenant can be in debt.
local tokens_drain_s = 60 * tokens / (limits.tokens_per_minute or math.huge)
redis.call('EXPIRE', account_key, math.ceil(60 + tokens_drain_s))
redis.call('EXPIRE', slots_key, math.ceil(lease_s))
return cjson.encode(balances)
"""

_decode_balances = msgspec.json.Decoder(list[Balance]).decode


class SharedLedger:
    """The accounts of all tenants in Valkey. They count the requests of every router.

    A tenant has one round trip at a time, and the changes that come meanwhile share the next. So
    they are applied in their order, and a burst of requests costs few calls.
    """

    def __init__(self, store: ValkeyStore) -> None:
        self._store = store
        # These two are by the tenant's name.
        self._next_trips: dict[str, tuple[list[Change], asyncio.Task[list[Balance]]]] = {}
        self._locks = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def apply(self, tenant: str, limits: Limits, change: Change) -> Balance:
        """Do what `LocalLedger.apply` does, or raise `StoreUnavailable`.

        Changes that share a round trip are held to the `limits` of the first. Cancelling this does
        not stop the change.
        """
        if tenant not in self._next_trips:
            self._next_trips[tenant] = ([], asyncio.create_task(self._make_trip(tenant, limits)))
        changes, trip = self._next_trips[tenant]
        index = len(changes)
        changes.append(change)
        return (await asyncio.shield(trip))[index]

    async def _make_trip(self, tenant: str, limits: Limits) -> list[Balance]:
        async with self._locks[tenant]:
            changes, _ = self._next_trips.pop(tenant)
            limits_json = limits.model_dump_json(exclude_none=True)
            balances_json = await self._store.run_script(
                _APPLY_SCRIPT,
                tenant=tenant,
                keys=_KEYS,
                arguments=(limits_json, msgspec.json.encode(changes), LEASE_S),
            )
        return _decode_balances(balances_json)
