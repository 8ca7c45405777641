"""Which replicas would serve a generation for the fewest tokens."""

from collections.abc import Container, Mapping

from callgate_router.core.engine import Generation
from callgate_router.routing.replica_view import ReplicaView

# `python -m benchmarks.routing tune` compares other values of these two.
FILL_WEIGHT = 6.0  # How much dearer a new token is where live prompts fill the cache.
OPEN_TOKEN_COST = 0.02  # Each token of an open generation slows every step a little.

_REQUEST_COST = 32
_MAX_SESSION_CREDIT = 2048
_NEARLY_EQUAL = 256  # Costs are no more exact than the shortest prefix.
_PREFERENCE = 2 * _NEARLY_EQUAL  # Enough to decide between replicas that are nearly equal.
# Where no replica reports a cache, the hash decides unless a queue is this many prompts longer.
_PROMPTS_LEFT_TO_THE_HASH = 4


def cheapest_replicas(
    generation: Generation,
    views: Mapping[str, ReplicaView],
    requests: Mapping[str, int],
    with_adapter: Container[str] = (),
) -> list[str]:
    """The names of the replicas whose cost is the least, or nearly.

    A replica's cost is the tokens that it must compute before this generation's first one: those
    that it has queued, and those of this prompt that it lacks. The latter weigh more where the
    cache is full of live prompts, since they would evict what another turn is about to need. That
    is what keeps a shared system prompt from drawing every new session to one replica.
    """
    prompt_tokens = len(generation.prompt)
    longest_first = generation.prefixes[::-1]
    costs = {}
    for name, view in views.items():
        load = view.load
        lacking = prompt_tokens - view.tokens_saved(longest_first)
        cost = load.queued + view.unheard_tokens + lacking
        cost += OPEN_TOKEN_COST * load.open + _REQUEST_COST * requests[name]
        if view.cache_tokens:
            cost += lacking * FILL_WEIGHT * load.live / view.cache_tokens
        # Many conversations can have one opening or one session id, so these only tip the balance.
        if generation.affinity in view.held:
            cost -= _PREFERENCE
        if generation.session in view.held:
            cost -= _PREFERENCE + min(prompt_tokens, _MAX_SESSION_CREDIT)
        if generation.adapter and name in with_adapter:
            cost -= _PREFERENCE
        costs[name] = cost
    margin = _NEARLY_EQUAL
    if not any(view.cache_tokens for view in views.values()):
        margin = max(margin, _PROMPTS_LEFT_TO_THE_HASH * prompt_tokens)
    least = min(costs.values())
    return [name for name, cost in costs.items() if cost <= least + margin]
