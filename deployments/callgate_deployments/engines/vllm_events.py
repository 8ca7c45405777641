"""Following vLLM's KV events, to know which prefixes its cache holds.

The events have prompts' tokens and salts in the clear. So their socket is in a folder that only
this replica's user can open, and only hashes go on to the routers.
"""

import asyncio
import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

import zmq
import zmq.asyncio
from cachetools import LRUCache

from callgate_deployments.engines import vllm_internals
from callgate_deployments.engines.cached_blocks import CachedBlocks
from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_deployments.engines.vllm_internals import BlockRemoved, BlockStored, KvEvent
from callgate_router.core.background import keep_running
from callgate_router.core.engine import Generation, Prefix
from callgate_router.routing.replica_view import Tier

logger = logging.getLogger(__name__)

# Events come by another way than outputs, and may come after the last.
_USUAL_LAG_S = 0.5
_MAX_LAG_S = 5
_MAX_UNPLACED = 4096


class RankCache:
    """The cache of one data-parallel rank, as its events show it.

    After a lost event it forgets everything. A hit sends no event, so the next blocks of a
    conversation have an unknown parent. Its turn after that then asks for a full report.
    """

    def __init__(self, held: HeldPrefixes, prefixes_by_id: dict[str, Sequence[Prefix]]) -> None:
        self.host_capacity = math.inf  # It shows only when the host tier first evicts.
        self._unplaced = LRUCache[Prefix, None](_MAX_UNPLACED)
        self._blocks = CachedBlocks(held)
        self._prefixes_by_id = prefixes_by_id
        self._next_number = 0
        # Hybrid models have several groups of blocks. One of full attention has every token.
        self._group: int | None = None
        self._block_tokens = 0
        self._host_blocks = 0

    def receive(self, number: int, events: list[KvEvent]) -> None:
        if number != self._next_number:
            logger.warning("KV events were lost, so the cache's contents are learnt anew.")
            self._blocks.clear(Tier.HOST)
            self._blocks.clear(Tier.DEVICE)
        self._next_number = number + 1
        for event in events:
            if isinstance(event, BlockStored):
                self._store(event)
            elif isinstance(event, BlockRemoved):
                self._remove(event)
            else:
                self._blocks.clear(Tier.DEVICE)

    def take_unplaced(self, prefixes: Sequence[Prefix]) -> bool:
        """Whether the blocks of this prompt's turn before had no known place. It says so once."""
        found = (
            [prefix for prefix in prefixes if prefix in self._unplaced] if self._unplaced else []
        )
        for prefix in found:
            del self._unplaced[prefix]
        return bool(found)

    def _store(self, event: BlockStored) -> None:
        if self._group is None and event.has_every_token:
            self._group, self._block_tokens = event.group_idx, event.block_size
        if event.group_idx != self._group:
            return
        if event.medium == vllm_internals.IN_HOST:
            self._host_blocks += len(event.block_hashes)
            self._blocks.add(event.block_hashes, Tier.HOST)
        elif event.medium == vllm_internals.ON_DEVICE:
            prefixes = self._prefixes_by_id.get(event.session_id or "", ())
            is_placed = self._blocks.store(
                event.block_hashes, event.parent_block_hash, event.block_size, prefixes
            )
            if prefixes and not is_placed:
                self._unplaced[prefixes[-1]] = None

    def _remove(self, event: BlockRemoved) -> None:
        if event.group_idx != self._group:
            return
        if event.medium == vllm_internals.IN_HOST:
            tokens = self._host_blocks * self._block_tokens
            is_known = self.host_capacity < math.inf
            self.host_capacity = max(self.host_capacity, tokens) if is_known else tokens
            self._host_blocks -= len(event.block_hashes)
            self._blocks.remove(event.block_hashes, Tier.HOST)
        elif event.medium == vllm_internals.ON_DEVICE:
            self._blocks.remove(event.block_hashes, Tier.DEVICE)


class VllmEvents:
    """Keeps `held` in step with the caches of all ranks."""

    def __init__(self, held: HeldPrefixes, ranks: int) -> None:
        self._held = held
        self._folder = TemporaryDirectory(prefix="kv-")
        self._endpoints = vllm_internals.event_endpoints(self._folder.name, ranks)
        self._prefixes_by_id: dict[str, Sequence[Prefix]] = {}
        self._ranks = [RankCache(held, self._prefixes_by_id) for _ in range(ranks)]
        self._socket = zmq.asyncio.Context.instance().socket(zmq.SUB)
        self._socket.subscribe(b"")
        for endpoint in self._endpoints:
            self._socket.connect(endpoint)
        self._reading: asyncio.Task[None] | None = None

    @property
    def config(self) -> Any:
        """The `kv_events_config` that has vLLM publish to this reader."""
        return vllm_internals.events_config(self._endpoints[0])

    @property
    def host_capacity(self) -> float:
        return sum(rank.host_capacity for rank in self._ranks)

    def expect(self, generation: Generation) -> bool:
        """Prepare for a generation's events. Return whether it should report its hits as well."""
        if not self._reading:  # The engine may have been made outside any event loop.
            self._reading = asyncio.create_task(keep_running("reads KV events", self._read))
        if not generation.prefixes:
            return False
        self._prefixes_by_id[generation.id] = generation.prefixes
        return any(rank.take_unplaced(generation.prefixes) for rank in self._ranks)

    def note_end(self, generation: Generation) -> None:
        """Its prefixes count as held for a moment, since its next turn may beat its events."""
        if not generation.prefixes:
            return
        loop = asyncio.get_running_loop()
        self._held.add(generation.prefixes)
        loop.call_later(_USUAL_LAG_S, self._held.remove, generation.prefixes)
        loop.call_later(_MAX_LAG_S, self._prefixes_by_id.pop, generation.id, None)

    def close(self) -> None:
        with suppress(RuntimeError):  # The event loop may have closed.
            if self._reading:
                self._reading.cancel()
            self._socket.close(linger=0)
        self._folder.cleanup()

    async def _read(self) -> None:
        while True:
            _topic, number, payload = await self._socket.recv_multipart()
            batch = vllm_internals.decode_events(payload)
            self._ranks[batch.rank or 0].receive(int.from_bytes(number), batch.events)
