"""Which replica gets a generation, by either of the two rules that `routing` can name.

In both, `loads` counts each replica's running and waiting requests. A replica runs `slots` requests
at once, and holds `capacity` with those that wait.
"""

import random
from collections.abc import Container, Mapping

from xxhash import xxh3_64_intdigest

from callgate_router.core.engine import Generation
from callgate_router.routing.cost import cheapest_replicas
from callgate_router.routing.replica_view import ReplicaView

# A replica is overloaded from this many times the mean load, plus the slack.
_OVERLOAD_RATIO = 1.25
_OVERLOAD_SLACK = 8


def choose_by_cost(
    generation: Generation,
    views: Mapping[str, ReplicaView],
    loads: Mapping[str, int],
    slots: int,
    capacity: int,
    preferred: Container[str] = (),
) -> str:
    """The name of the cheapest replica that has room. Among equals, the hash decides."""
    limit = slots if min(loads.values()) < slots else capacity
    with_room = {name: view for name, view in views.items() if loads[name] < limit} or views
    cheapest = cheapest_replicas(generation, with_room, loads, preferred)
    their_loads = {name: loads[name] for name in cheapest}
    key = generation.session or generation.affinity
    return choose_by_hash(their_loads, key, slots, capacity, preferred)


def choose_by_hash(
    loads: Mapping[str, int],
    affinity: bytes,
    slots: int,
    capacity: int,
    preferred: Container[str] = (),
) -> str:
    """The name of the replica to which the affinity leads, unless that one is overloaded.

    The `preferred` ones come first, as they have the generation's adapter loaded.

    This is rendezvous hashing with bounded loads. The ranking for an affinity depends only on the
    replicas' names, so all routers agree on it without talking, and a replica that comes or goes
    moves only its own share of the conversations.
    """
    mean_load = sum(loads.values()) / len(loads)
    overload = min(capacity, _OVERLOAD_RATIO * mean_load + _OVERLOAD_SLACK)
    if min(loads.values()) < slots:
        overload = min(overload, slots)  # Waiting costs more than reading the prefix again.
    usable = [name for name, load in loads.items() if load < overload]
    candidates = [name for name in usable if name in preferred] or usable or list(loads)
    if affinity:
        return min(candidates, key=lambda name: xxh3_64_intdigest(affinity + name.encode()))
    return min(candidates, key=lambda name: (loads[name], random.random()))
