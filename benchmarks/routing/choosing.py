"""This module times the choice of a replica, and measures the router's index."""

import random
import time
import tracemalloc

from benchmarks.tables import median_and_range
from callgate_router.core.engine import Generation, Sampling
from callgate_router.core.ids import pack_ids
from callgate_router.routing.balancing import choose_by_cost
from callgate_router.routing.prefixes import prefixes_of
from callgate_router.routing.replica_view import News, ReplicaView, Tier, TokenLoad

_REPLICAS = 100
_PROMPT_TOKENS = 64_000
_PROMPTS_PER_REPLICA = 16  # They fill a cache of a million tokens.
_SHARED_TOKENS = 12_000


def report():
    random.seed(0)
    shared = pack_ids(random.choices(range(100_000), k=_SHARED_TOKENS))
    tracemalloc.start()
    views = {}
    for number in range(_REPLICAS):
        view = views[f"replica-{number}"] = ReplicaView(cache_tokens=10**6)
        load = TokenLoad(*(random.randrange(10**5) for _ in range(3)))
        for _ in range(_PROMPTS_PER_REPLICA):
            ids = shared + pack_ids(random.randbytes(4 * (_PROMPT_TOKENS - _SHARED_TOKENS)))
            view.update(News(load, dict.fromkeys(prefixes_of(ids, "salt"), Tier.DEVICE)))
    index_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    loads = {name: random.randrange(32) for name in views}
    generation = Generation("", ids, Sampling(), affinity=b"a", prefixes=prefixes_of(ids, "salt"))
    print("Hashing, in ms:", _time_ms(lambda: prefixes_of(ids, "salt")))
    print("Choosing, in ms:", _time_ms(lambda: choose_by_cost(generation, views, loads, 256, 4352)))
    print(f"The index has {index_bytes / 2**20:.0f} MiB.")


def _time_ms(work):
    means = []
    for _ in range(15):
        started = time.perf_counter()
        for _ in range(200):
            work()
        means.append((time.perf_counter() - started) * 1000 / 200)
    return median_and_range(means, digits=3)
