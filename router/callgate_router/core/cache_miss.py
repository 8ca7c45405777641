"""Why a turn did not find the turn before it in the cache."""

from typing import Literal

from msgspec import Struct

Change = Literal[
    "model_changed",
    "tools_changed",
    "system_changed",
    "message_changed",
    "settings_changed",  # Such as thinking, `tool_choice` or the cache's salt.
    "template_rewrote",  # The request only grew, but the template wrote earlier turns anew.
]
MissReason = Literal[Change, "evicted", "moved"]

MIN_MISSED_TOKENS = 256


class Comparison(Struct, frozen=True):
    """How a prompt differs from that of an earlier turn."""

    reusable_tokens: int  # What would be cached if the prompt had only grown.
    change: Change | None = None
    message: int | None = None  # The index of the first turn that changed.

    def missed_tokens(self, cached_tokens: int) -> int:
        return max(0, self.reusable_tokens - cached_tokens)

    def is_miss(self, cached_tokens: int) -> bool:
        """An engine keeps only whole blocks, which can be large, so even a hit lacks some."""
        slack = 0 if self.change else self.reusable_tokens // 10
        return self.missed_tokens(cached_tokens) >= max(MIN_MISSED_TOKENS, slack)
