"""The prefixes that a replica holds, and what has changed since routers were last told."""

from collections import Counter
from collections.abc import Callable, Iterable

from callgate_router.core.engine import Prefix
from callgate_router.routing.replica_view import Tier


class HeldPrefixes:
    """Counts the holds on each prefix in each tier. An engine's blocks and its queue have some."""

    def __init__(self) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.all: dict[Prefix, Tier] = {}
        self._holds = {Tier.DEVICE: Counter[Prefix](), Tier.HOST: Counter[Prefix]()}
        self._changed: dict[Prefix, Tier] = {}  # The tier that routers last heard of.

    def add(self, prefixes: Iterable[Prefix], tier: Tier = Tier.DEVICE) -> None:
        holds = self._holds[tier]
        for prefix in prefixes:
            holds[prefix] += 1
            if self.all.get(prefix, Tier.NONE) < tier:
                self._move(prefix, tier)

    def remove(self, prefixes: Iterable[Prefix], tier: Tier = Tier.DEVICE) -> None:
        holds = self._holds[tier]
        for prefix in prefixes:
            holds[prefix] -= 1
            if not holds[prefix]:
                del holds[prefix]
                tiers = (each for each, others in self._holds.items() if prefix in others)
                self._move(prefix, max(tiers, default=Tier.NONE))

    def take_changes(self) -> dict[Prefix, Tier]:
        earlier, self._changed = self._changed, {}
        now = {prefix: self.all.get(prefix, Tier.NONE) for prefix in earlier}
        return {prefix: tier for prefix, tier in now.items() if tier != earlier[prefix]}

    def _move(self, prefix: Prefix, tier: Tier) -> None:
        self._changed.setdefault(prefix, self.all.pop(prefix, Tier.NONE))
        if tier:
            self.all[prefix] = tier
        self.on_change()
