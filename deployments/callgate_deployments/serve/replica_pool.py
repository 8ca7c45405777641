"""Choosing among the replicas of one deployment, and running a generation there."""

import os
import time
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from callgate_deployments.channel.router_end import EngineLink
from callgate_deployments.serve.replica_links import ReplicaLinks
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Emit, Generation
from callgate_router.core.errors import Declined, EngineDown, unavailable
from callgate_router.routing.balancing import choose_by_cost, choose_by_hash
from callgate_router.routing.replica_view import MAX_DECLINES

CANDIDATES = 4  # In a large fleet, how many replicas are compared at a time.


class ReplicaPool:
    """Applies the model's `routing` to some links."""

    def __init__(self, links: ReplicaLinks, config: ModelConfig) -> None:
        self.links = links
        self.config = config

    @property
    def replica_capacity(self) -> int:
        """How many of one tenant's requests a replica holds, running and waiting."""
        return self.links.slots + self.config.max_waiting_requests

    async def generate(self, generation: Generation, emit: Emit) -> None:
        """Run a generation on the best replica.

        Routers that get a burst together would all choose the same one. So a replica declines a
        generation if it has more queued than the router knew, and the router chooses again.
        """
        config = self.config
        if config.routing == "cost":
            max_hold_s = min(config.max_session_hold_s, config.queue_timeout_s / 2)
            generation = replace(generation, max_hold_s=max_hold_s)
        may_be_declined = config.routing == "cost" and not generation.in_background
        for _ in range(MAX_DECLINES if may_be_declined and self.links.replica_count > 1 else 0):
            link = await self.link_for(generation)
            with suppress(Declined):
                await self._run(link, generation, emit, link.view.max_queued)
                return
        await self._run(await self.link_for(generation), generation, emit, max_queued_tokens=None)

    async def link_for(self, generation: Generation) -> EngineLink:
        links = await self._candidates(generation.affinity)
        if len(links) == 1:
            return next(iter(links.values()))
        loads = {
            name: link.load_in_slots + (link.background_load if generation.in_background else 0)
            for name, link in links.items()
        }
        slots, capacity = self.links.slots, self.replica_capacity
        adapter = generation.adapter
        preferred = {name for name in links if adapter in links[name].adapters} if adapter else ()
        if self.config.routing == "hash":
            return links[choose_by_hash(loads, generation.affinity, slots, capacity, preferred)]
        views = {name: link.view for name, link in links.items()}
        return links[choose_by_cost(generation, views, loads, slots, capacity, preferred)]

    async def link_for_image(self, affinity: bytes) -> EngineLink:
        """The replica on which the image's conversation is, or will probably begin."""
        links = await self._candidates(affinity)
        if self.config.routing == "cost":
            links = {name: it for name, it in links.items() if affinity in it.view.held} or links
        loads = {name: link.load for name, link in links.items()}
        return links[choose_by_hash(loads, affinity, self.links.slots, self.replica_capacity)]

    async def link_for_grammars(self, tenant: str) -> EngineLink:
        """All routers ask the same replica for one tenant, since it remembers its verdicts."""
        key = f"grammars of {tenant}".encode()
        links = await self._candidates(key)
        return links[choose_by_hash(dict.fromkeys(links, 0), key, slots=1, capacity=1)]

    async def _candidates(self, key: bytes) -> dict[str, EngineLink]:
        """The links to choose from. There is at least one."""
        links = await self._nearest(key) if self.links.is_on_demand else None
        if links := links or self.links.usable():
            return links
        raise unavailable("The last link to an engine has closed.", EngineDown)

    async def _nearest(self, key: bytes) -> dict[str, EngineLink]:
        """The key's own few replicas. If none of them has room, a few random ones are added."""
        names: list[str] = []
        for each_key in (key or os.urandom(8), os.urandom(8)):
            names += islice(self.links.ring.nearest_to(each_key), CANDIDATES)
            await self.links.link_to(names)
            links = self.links.responsive(names)
            if any(map(self._has_room, links.values())):
                break
        return links

    def _has_room(self, link: EngineLink) -> bool:
        queued = link.view.load.queued + link.view.unheard_tokens
        is_swamped = queued > self.config.replicas.target_queued_tokens
        return link.load < link.info.slots and not is_swamped

    async def _run(
        self, link: EngineLink, generation: Generation, emit: Emit, max_queued_tokens: int | None
    ) -> None:
        try:
            order = replace(generation, max_queued_tokens=max_queued_tokens)
            while other := await link.generate(order, emit):  # It was handed over unstarted.
                link, order = other, generation
        except EngineDown:
            link.failed_at = time.monotonic()  # Its cache would draw the retry straight back.
            raise
