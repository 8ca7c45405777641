"""The replicas of one version of a model, as a router sees them."""

import asyncio
import zlib
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from callgate_deployments.channel.router_end import EngineLink
from callgate_deployments.serve.calls import result_or_none
from callgate_deployments.serve.engine_deployment import EngineDeployment
from callgate_deployments.serve.replica_links import ReplicaLinks
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Adapter, Emit, Generation, GrammarVerdict
from callgate_router.core.errors import EngineDown, EngineLost, queue_is_full, unavailable
from callgate_router.core.images import ImageQuery, ImageTokens
from callgate_router.replies.retries import PAUSE_S
from callgate_router.routing.balancing import choose_replica

T = TypeVar("T")
_ANSWER_TIMEOUT_S = 5


class RemoteEngine:
    """An `Engine` that runs each generation on one of the replicas that it is given."""

    def __init__(self, deployment: EngineDeployment, config: ModelConfig) -> None:
        self.config = config  # It is replaced after a change that leaves the engines alone.
        self._deployment = deployment
        self._links = ReplicaLinks(deployment, config)
        self._requests = Counter[tuple[str, bool]]()  # By tenant, with its batches apart.

    @property
    def replica_count(self) -> int:
        return self._links.replica_count

    @property
    def context_length(self) -> int | None:
        return self._links.context_length

    def update_replicas(self, names: set[str], may_get_more: bool) -> None:
        """Use these replicas. Requests wait for one only while Serve may start more."""
        self._links.update_replicas(names, may_get_more)

    async def generate(self, generation: Generation, emit: Emit) -> None:
        max_requests = self._replica_capacity * self.config.replicas.max
        owner = (generation.tenant, generation.in_background)
        if self._requests[owner] >= max_requests and not generation.resumed:
            raise queue_is_full()
        self._requests[owner] += 1
        try:
            if not self._links.open:
                await self._wait_for_a_replica()
            link: EngineLink | None = self._choose_link(
                generation.affinity, generation.adapter, generation.in_background
            )
            while link:  # A generation that has not started may be handed over to another link.
                link = await link.generate(generation, emit)
        finally:
            self._requests[owner] -= 1

    async def try_grammar(self, tenant: str, tag: str) -> GrammarVerdict:
        return await self._ask(
            lambda: self._link_for_grammars(tenant).try_grammar(tenant, tag),
            retries=self.config.max_retries,
        )

    async def read_image(self, query: ImageQuery) -> ImageTokens:
        return await self._ask(
            lambda: self._choose_link(query.affinity).read_image(query),
            # The model's processor runs in the replica, so the image may be what killed it.
            retries=min(1, self.config.max_retries),
        )

    async def ask_replicas(self, method: str) -> list[Any]:
        """Call a method of every replica that is not silent, and give the answers that come."""

        async def ask(name: str) -> Any:
            call = self._deployment.handle.options(method_name=method).remote(name)
            async with asyncio.timeout(_ANSWER_TIMEOUT_S):
                return await result_or_none(call)

        silent = self._links.open.keys() - self._links.responsive().keys()
        names = sorted(self._links.listed - silent)
        answers = await asyncio.gather(*map(ask, names), return_exceptions=True)
        return [answer for answer in answers if answer and not isinstance(answer, BaseException)]

    @property
    def _replica_capacity(self) -> int:
        """How many of one tenant's requests a replica holds, running and waiting."""
        return self._links.slots + self.config.max_waiting_requests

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

    def _link_for_grammars(self, tenant: str) -> EngineLink:
        links = self._links.responsive() or self._links.open
        # All routers ask the same replica for one tenant, since it remembers its verdicts.
        names = sorted(links)
        return links[names[zlib.crc32(tenant.encode()) % len(names)]]

    def _choose_link(
        self, affinity: bytes, adapter: Adapter | None = None, in_background: bool = False
    ) -> EngineLink:
        links = self._links.responsive() or self._links.open  # A silent one is the last resort.
        name = choose_replica(
            loads={
                name: link.load + (link.background_load if in_background else 0)
                for name, link in links.items()
            },
            affinity=affinity,
            slots=self._links.slots,
            capacity=self._replica_capacity,
            preferred={name for name, link in links.items() if adapter in link.adapters},
        )
        return links[name]

    async def _wait_for_a_replica(self) -> None:
        try:
            async with asyncio.timeout(self.config.queue_timeout_s):
                with self._deployment.backlog.waiting():
                    await self._links.wait_until_open()
        except TimeoutError:
            raise unavailable(f"No engine of {self.config.name} answered in time.") from None
