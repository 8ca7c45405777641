"""Says why the cache missed, in the `diagnostics` of a Messages reply."""

from callgate_router.apis.serializer import Json
from callgate_router.core.events import Usage

_TYPES = {
    "model_changed": "model_changed",
    "tools_changed": "tools_changed",
    "system_changed": "system_changed",
    "message_changed": "messages_changed",
}


def diagnostics(usage: Usage) -> Json | None:
    """For a request that named an earlier message. As at Anthropic, None means no divergence."""
    comparison = usage.comparison
    if not comparison:
        return {"cache_miss_reason": {"type": "previous_message_not_found"}}
    if comparison.change in _TYPES:
        missed_tokens = comparison.missed_tokens(usage.cached_tokens)
        reason = {"type": _TYPES[comparison.change], "cache_missed_input_tokens": missed_tokens}
        return {"cache_miss_reason": reason}
    if comparison.change and comparison.is_miss(usage.cached_tokens):
        return {"cache_miss_reason": {"type": "unavailable"}}
    return None
