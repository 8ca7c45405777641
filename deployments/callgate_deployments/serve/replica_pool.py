"""Choosing among the replicas of one deployment, and running a generation there."""

import time
from contextlib import suppress

from msgspec.structs import replace

from callgate_deployments.channel.router_end import EngineLink
from callgate_deployments.serve.replica_links import ReplicaLinks
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Emit, Generation
from callgate_router.core.errors import Declined, EngineDown, unavailable
from callgate_router.routing.balancing import choose_by_cost, choose_by_hash
from callgate_router.routing.replica_view import MAX_DECLINES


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
        for _ in range(MAX_DECLINES if may_be_declined and len(self.links.open) > 1 else 0):
            link = self.link_for(generation)
            with suppress(Declined):
                await self._run(link, generation, emit, link.view.max_queued)
                return
        await self._run(self.link_for(generation), generation, emit, max_queued_tokens=None)

    def link_for(self, generation: Generation) -> EngineLink:
        links = self.links.usable()
        if not links:
            raise unavailable("The last link to an engine has closed.", EngineDown)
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

    def link_for_image(self, affinity: bytes) -> EngineLink:
        """The replica on which the image's conversation is, or will probably begin."""
        links = self.links.usable()
        if self.config.routing == "cost":
            links = {name: it for name, it in links.items() if affinity in it.view.held} or links
        loads = {name: link.load for name, link in links.items()}
        return links[choose_by_hash(loads, affinity, self.links.slots, self.replica_capacity)]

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
