"""These functions save Valkey's keys as plain data, and put them back."""

from valkey import Valkey


def connect(store):
    return Valkey.from_url(store.url, decode_responses=True)


def dump_keys(store):
    """Return every key with its type, value and time to live, and the time on Valkey's clock."""
    keys = {}
    with connect(store) as client:
        read = {
            "string": client.get,
            "hash": client.hgetall,
            "list": lambda key: client.lrange(key, 0, -1),
            "zset": lambda key: dict(client.zrange(key, 0, -1, withscores=True)),
        }
        for key in sorted(client.keys()):
            key_type = client.type(key)
            keys[key] = {"type": key_type, "value": read[key_type](key), "ttl_ms": client.pttl(key)}
        return {"saved_at": _clock(client), "keys": keys}


def restore_keys(store, dump):
    """Replace Valkey's contents with a dump, as if that had been saved a moment ago.

    Quotas recover as time passes, so their times are moved forward by the dump's age. Those are the
    field `at` of a hash, and the scores of a sorted set, at which the leases of slots end.
    """
    with connect(store) as client:
        client.flushall()
        age_s = _clock(client) - dump["saved_at"]
        for key, saved in dump["keys"].items():
            value = saved["value"]
            match saved["type"]:
                case "string":
                    client.set(key, value)
                case "list":
                    client.rpush(key, *value)
                case "hash":
                    client.hset(key, mapping=value | {"at": f"{float(value['at']) + age_s:.6f}"})
                case "zset":
                    client.zadd(key, {slot: ends + age_s for slot, ends in value.items()})
            client.pexpire(key, saved["ttl_ms"])


def _clock(client):
    seconds, microseconds = client.time()
    return seconds + microseconds / 1e6
