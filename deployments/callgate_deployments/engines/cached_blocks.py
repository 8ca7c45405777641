"""Turning the events about an engine's blocks into the prefixes that routers know."""

from bisect import bisect_right
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_router.core.engine import Prefix
from callgate_router.routing.prefixes import PREFIX_LENGTHS
from callgate_router.routing.replica_view import Tier


@dataclass(slots=True)
class _Block:
    end: int  # The number of tokens from the start of the prompt to the end of the block.
    tiers: tuple[Tier, ...] = ()
    prefixes: tuple[Prefix, ...] = ()  # Those that are held for as long as this block is.


class CachedBlocks:
    """The blocks of one KV cache. Each prefix is tied to the block that has its last token."""

    def __init__(self, held: HeldPrefixes) -> None:
        self._held = held
        self._blocks: dict[Hashable, _Block] = {}  # By the engine's own hash.
        self._tied: dict[Prefix, _Block] = {}

    def store(
        self,
        hashes: Sequence[Hashable],
        parent: Hashable | None,
        block_tokens: int,
        prefixes: Sequence[Prefix],
    ) -> bool:
        """Add a run of blocks on the device, which follow `parent` in a prompt with these prefixes.

        Returns False if the parent is not known, so that the run has no known place.
        """
        before = None if parent is None else self._blocks.get(parent)
        if parent is not None and not before:
            return False
        start = before.end if before else 0
        for number, hash in enumerate(hashes, 1):
            if hash not in self._blocks:
                self._blocks[hash] = _Block(end=start + number * block_tokens)
        self.add(hashes, Tier.DEVICE)

        first = bisect_right(PREFIX_LENGTHS, start)
        last = min(len(prefixes), bisect_right(PREFIX_LENGTHS, start + len(hashes) * block_tokens))
        for index in range(first, last):
            block_index = (PREFIX_LENGTHS[index] - start - 1) // block_tokens
            self._tie(prefixes[index], self._blocks[hashes[block_index]])
        if before:
            # A prefix that ends within an earlier reply had no hash when its block was stored.
            for prefix in reversed(prefixes[:first]):
                if prefix in self._tied and Tier.DEVICE in self._tied[prefix].tiers:
                    break
                self._tie(prefix, before)
        return True

    def add(self, hashes: Iterable[Hashable], tier: Tier) -> None:
        """Note that known blocks are now in this tier too."""
        for hash in hashes:
            block = self._blocks.get(hash)
            if block and tier not in block.tiers:
                block.tiers += (tier,)
                if block.prefixes:
                    self._held.add(block.prefixes, tier)

    def remove(self, hashes: Iterable[Hashable], tier: Tier) -> None:
        for hash in hashes:
            block = self._blocks.get(hash)
            if not block or tier not in block.tiers:
                continue
            block.tiers = tuple(each for each in block.tiers if each != tier)
            if block.prefixes:
                self._held.remove(block.prefixes, tier)
            # Only a block on the device can be a parent, and the host may have millions.
            if not block.tiers or (Tier.DEVICE not in block.tiers and not block.prefixes):
                del self._blocks[hash]
                for prefix in block.prefixes:
                    del self._tied[prefix]

    def clear(self, tier: Tier) -> None:
        self.remove(list(self._blocks), tier)

    def _tie(self, prefix: Prefix, block: _Block) -> None:
        earlier = self._tied.get(prefix)
        if earlier is block:
            return
        self._tied[prefix] = block
        block.prefixes += (prefix,)
        for tier in block.tiers:
            self._held.add([prefix], tier)
        if earlier:
            earlier.prefixes = tuple(each for each in earlier.prefixes if each != prefix)
            for tier in earlier.tiers:
                self._held.remove([prefix], tier)
