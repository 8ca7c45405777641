"""The replicas of one version of a model, as a router sees them."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from callgate_deployments.serve.engine_deployment import EngineDeployment
from callgate_deployments.serve.replica_links import ReplicaLinks
from callgate_deployments.serve.replica_pool import ReplicaPool
from callgate_deployments.serve.split_prefill import with_prompt_read
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Emit, Generation, GrammarVerdict
from callgate_router.core.errors import EngineDown, EngineLost, queue_is_full, unavailable
from callgate_router.core.images import ImageQuery, ImageTokens
from callgate_router.replies.retries import PAUSE_S

T = TypeVar("T")


class RemoteEngine:
    """An `Engine` that runs each generation on one of the replicas that it is given."""

    def __init__(
        self, deployment: EngineDeployment, prefill: EngineDeployment | None, config: ModelConfig
    ) -> None:
        self.config = config
        self._deployment = deployment
        self._links = ReplicaLinks(deployment, config)
        self._pool = ReplicaPool(self._links, config)
        self._prefillers = ReplicaPool(ReplicaLinks(prefill, config), config) if prefill else None
        self._requests = Counter[tuple[str, bool]]()  # By tenant, with its batches apart.

    @property
    def replica_count(self) -> int:
        return self._links.replica_count

    @property
    def context_length(self) -> int | None:
        return self._links.context_length

    def reconfigure(self, config: ModelConfig) -> None:
        """Follow a change that leaves the engines alone."""
        self.config = config
        for pool in self._pools:
            pool.config = config

    def update_replicas(self, names: set[str], prefillers: set[str], may_get_more: bool) -> None:
        """Use these replicas. Requests wait for one only while Serve may start more."""
        self._links.update_replicas(names, may_get_more)
        if self._prefillers:
            self._prefillers.links.update_replicas(prefillers, may_get_more)

    async def generate(self, generation: Generation, emit: Emit) -> None:
        max_requests = self._pool.replica_capacity * self.config.replicas.max
        owner = (generation.tenant, generation.in_background)
        if self._requests[owner] >= max_requests and not generation.resumed:
            raise queue_is_full()
        self._requests[owner] += 1
        try:
            if not self._links.open:
                await self._wait_for_a_replica()
            if self._prefillers:
                generation = await with_prompt_read(generation, self._prefillers, self._pool, emit)
            await self._pool.generate(generation, emit)
        finally:
            self._requests[owner] -= 1

    async def try_grammar(self, tenant: str, tag: str) -> GrammarVerdict:
        async def ask() -> GrammarVerdict:
            link = await self._pool.link_for_grammars(tenant)
            return await link.try_grammar(tenant, tag)

        return await self._ask(ask, retries=self.config.max_retries)

    async def read_image(self, query: ImageQuery) -> ImageTokens:
        async def ask() -> ImageTokens:
            link = await self._pool.link_for_image(query.affinity)
            return await link.read_image(query)

        # The model's processor runs in the replica, so the image may be what killed it.
        return await self._ask(ask, retries=min(1, self.config.max_retries))

    async def ask_replicas(self, method: str) -> list[Any]:
        """Call a method of every replica that is not silent, and give the answers that come."""
        answers = await asyncio.gather(*(pool.links.ask_replicas(method) for pool in self._pools))
        return [answer for of_pool in answers for answer in of_pool]

    @property
    def _pools(self) -> list[ReplicaPool]:
        return [self._pool, self._prefillers] if self._prefillers else [self._pool]

    async def _ask(self, ask_a_replica: Callable[[], Awaitable[T]], retries: int) -> T:
        """Ask once there is a replica, and again if it is lost."""

        async def ask_once() -> T:
            if not self._links.open:
                await self._wait_for_a_replica()
            return await ask_a_replica()

        for _ in range(retries):
            with suppress(EngineDown, EngineLost):
                return await ask_once()
            await asyncio.sleep(PAUSE_S)
        return await ask_once()

    async def _wait_for_a_replica(self) -> None:
        try:
            async with asyncio.timeout(self.config.queue_timeout_s):
                with self._deployment.backlog.waiting():
                    await self._links.wait_until_open()
        except TimeoutError:
            raise unavailable(f"No engine of {self.config.name} answered in time.") from None
