"""Says why the cache missed, in the `prompt_cache_diagnostics` of a response."""

from callgate_router.apis.serializer import Json
from callgate_router.core.events import Usage

_OWN_REASONS = ("model_changed", "tools_changed")  # Any other change is one of the input.


def diagnostics(usage: Usage) -> Json:
    """For a request that named an earlier response. The API has no word for an eviction."""
    comparison = usage.comparison
    if not comparison:
        return {"type": "comparison_response_not_found"}
    is_miss = comparison.is_miss(usage.cached_tokens)
    if not comparison.change:
        return {"type": "unavailable" if is_miss or not usage.cached_tokens else "cache_hit"}
    if comparison.change == "template_rewrote" and not is_miss:
        return {"type": "cache_hit"}
    return {
        "type": "cache_miss",
        "reason": comparison.change if comparison.change in _OWN_REASONS else "input_changed",
        "cache_missed_tokens": comparison.missed_tokens(usage.cached_tokens),
        "comparison_reusable_tokens": comparison.reusable_tokens,
    }
