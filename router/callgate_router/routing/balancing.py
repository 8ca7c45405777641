"""Which replica gets a generation: the one that has its prefix, unless that one is overloaded."""

import hashlib
import random
from collections.abc import Container, Mapping

# A replica is overloaded from this many times the mean load, plus the slack.
_OVERLOAD_RATIO = 1.25
_OVERLOAD_SLACK = 8


def choose_replica(
    loads: Mapping[str, int],
    affinity: bytes,
    slots: int,
    capacity: int,
    preferred: Container[str] = (),
) -> str:
    """The name of the replica to use. `loads` counts each replica's running and waiting requests.

    A replica runs `slots` requests at once, and holds `capacity` with those that wait. Unless they
    are overloaded, the `preferred` ones come first, as they have the generation's adapter loaded.

    This is rendezvous hashing with bounded loads. The ranking for an affinity depends only on the
    replicas' names, so all routers agree on it without talking, and a replica that comes or goes
    moves only its own share of the conversations.
    """
    mean_load = sum(loads.values()) / len(loads)
    overload = min(capacity, _OVERLOAD_RATIO * mean_load + _OVERLOAD_SLACK)
    if min(loads.values()) < slots:
        overload = min(overload, slots)  # Waiting costs more than reading the prefix again.

    def rank(name: str) -> tuple[bool, bool, object]:
        is_overloaded = loads[name] >= overload
        is_preferred = name in preferred and not is_overloaded
        if affinity:
            return (
                is_overloaded,
                not is_preferred,
                hashlib.sha256(affinity + name.encode()).digest(),
            )
        return is_overloaded, not is_preferred, (loads[name], random.random())

    return min(loads, key=rank)
