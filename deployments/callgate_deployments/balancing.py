"""Which replica gets a generation: the one that has its prefix, unless that one is overloaded."""

import hashlib
import random
from collections.abc import Mapping

_SLACK, _RATIO = 8, 1.25  # How far above the mean a load may be.


def best(loads: Mapping[str, int], affinity: bytes, slots: int, places: int) -> str:
    """`loads` are the replicas' running and waiting requests, of which each has `slots` and `places` in all.

    The order for an affinity depends only on the replicas' names, so all routers agree on it without talking, and a
    replica that comes or goes moves only its own share of conversations.
    """
    if not affinity:
        return min(loads, key=lambda name: (loads[name], random.random()))
    bound = min(places, _RATIO * sum(loads.values()) / len(loads) + _SLACK)
    if min(loads.values()) < slots:
        bound = min(bound, slots)  # Waiting costs more than reading the prefix again.
    return min(loads, key=lambda name: (loads[name] >= bound, hashlib.sha256(affinity + name.encode()).digest()))
