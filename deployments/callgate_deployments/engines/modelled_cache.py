"""A model of an engine's prefix cache, for the replay engine and the routing benchmark."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from itertools import takewhile
from typing import NamedTuple

from callgate_deployments.engines.cached_blocks import CachedBlocks
from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_router.core.engine import Prefix
from callgate_router.routing.replica_view import Tier

_HOST_SPEED_UP = 6  # How much quicker a token is fetched from host memory than it is computed.


class Hit(NamedTuple):
    """How much of a prompt was in the cache."""

    tokens: int
    from_host: int  # Part of `tokens`.

    def work(self, prompt_tokens: int) -> float:
        """What reading the prompt takes, in computed tokens."""
        return prompt_tokens - self.tokens + self.from_host / _HOST_SPEED_UP


class ModelledCache:
    """Keeps the blocks that were used last, and evicts a prompt from its end, as vLLM does.

    A block is a hash of all tokens up to its end. The host tier has a copy of each new block.
    """

    def __init__(
        self, held: HeldPrefixes, block_tokens: int, device_tokens: int, host_tokens: int = 0
    ) -> None:
        self._events = CachedBlocks(held)
        self._block_tokens = block_tokens
        self._capacity = {
            Tier.DEVICE: device_tokens // block_tokens,
            Tier.HOST: host_tokens // block_tokens,
        }
        self._blocks = {tier: OrderedDict[Hashable, None]() for tier in self._capacity}

    def use(self, blocks: Sequence[Hashable], prefixes: Sequence[Prefix]) -> Hit:
        """Look a prompt up, and then keep it."""
        on_device = self._count_leading(blocks, Tier.DEVICE)
        in_host = self._count_leading(blocks[on_device:], Tier.HOST)
        parent = blocks[on_device - 1] if on_device else None
        self._events.store(blocks[on_device:], parent, self._block_tokens, prefixes)
        if self._capacity[Tier.HOST]:
            self._events.add(blocks, Tier.HOST)
            self._keep(blocks, Tier.HOST)
        self._keep(blocks, Tier.DEVICE)
        return Hit((on_device + in_host) * self._block_tokens, in_host * self._block_tokens)

    def _count_leading(self, blocks: Sequence[Hashable], tier: Tier) -> int:
        return len(list(takewhile(self._blocks[tier].__contains__, blocks)))

    def _keep(self, blocks: Sequence[Hashable], tier: Tier) -> None:
        kept = self._blocks[tier]
        for block in reversed(blocks):
            kept[block] = None
            kept.move_to_end(block)
        excess = len(kept) - self._capacity[tier]
        self._events.remove([kept.popitem(last=False)[0] for _ in range(excess)], tier)
