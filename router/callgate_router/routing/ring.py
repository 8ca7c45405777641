"""Narrowing a large fleet down to the few replicas that a conversation may use."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from xxhash import xxh3_64_intdigest

_PLACES_PER_REPLICA = 8  # With more, the shares are more even, and a new ring takes longer to make.


class ReplicaRing:
    """Consistent hashing over replicas' names.

    All routers get the same order for a key, and a replica that comes or goes changes little of it.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._places = sorted(
            (xxh3_64_intdigest(name.encode(), seed), name)
            for name in names
            for seed in range(_PLACES_PER_REPLICA)
        )

    def nearest_to(self, key: bytes) -> Iterator[str]:
        """Yield every name once, in this key's order."""
        places = self._places
        start = bisect_left(places, (xxh3_64_intdigest(key), ""))
        seen = set()
        for index in range(start - len(places), start):
            _, name = places[index]
            if name not in seen:
                seen.add(name)
                yield name
