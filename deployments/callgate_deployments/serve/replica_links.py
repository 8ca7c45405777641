"""Keeping a router linked to the replicas of one version of a model."""

import asyncio
import heapq
import logging
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any

from msgspec.structs import asdict
from xxhash import xxh3_64_intdigest

from callgate_deployments.channel.router_end import EngineLink
from callgate_deployments.serve.calls import result_or_none, start_detached
from callgate_deployments.serve.engine_deployment import EngineDeployment
from callgate_deployments.serve.hand_over import share_backlog, share_sessions_on_hold
from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import no_replica
from callgate_router.routing.ring import ReplicaRing

logger = logging.getLogger(__name__)

MAX_ALWAYS_LINKED = 64
_UNUSED_LINK_S = 30  # With more replicas, a link is closed once it has not been wanted for so long.
_LINKING_TIMEOUT_S = 0.5  # For how much of a new link's opening generations wait.
_LASTING_LINKS = 2  # They stay open, so that there is always a link that works.
_CHECK_EVERY_S = 1
_ANSWER_TIMEOUT_S = 5
# The first call to a replica may come before the handle has heard of it, so it is soon repeated.
_FIRST_PAUSES_S = (0.05, 0.1, 0.2, 0.4)
_RESPONSIVE_WITHIN_S = 4
_DRAINING_SILENCE_S = 10  # A replica that Serve no longer lists is given up after this silence.


class ReplicaLinks:
    """A link to each replica of a deployment, made again whenever it breaks.

    Each link costs the router a heartbeat a second, and all of that replica's news. So with more
    than `MAX_ALWAYS_LINKED` replicas, it links only to those that were wanted lately.

    A link lasts as long as one Serve call to the replica. Through that call Serve reports the
    replica's death, and waits for the router's streams before it stops the replica.
    """

    def __init__(self, deployment: EngineDeployment, config: ModelConfig) -> None:
        self.listed: set[str] = set()  # The replicas that Serve lists as running.
        self.open: dict[str, EngineLink] = {}  # The links that take new generations, by replica.
        # These two come from the replicas' `Hello`, and are kept when the last replica has gone.
        self.slots = config.expected_slots
        self.context_length: int | None = None
        self._deployment = deployment
        self._config = config
        self._new: dict[str, float] = {}  # Since when each one's first link is being made.
        self._links: set[EngineLink] = set()  # Also those that are opening, or that drain.
        self._may_get_more = True
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()
        self._sharing: asyncio.Task[None] | None = None
        # The rest matters only while links are opened on demand.
        self._wanted_until: dict[str, float] = {}
        self._lasting: list[str] = []
        self._own_key = os.urandom(8)  # So that routers have different lasting links.
        self._ring: ReplicaRing | None = None

    @property
    def is_on_demand(self) -> bool:
        return len(self.listed) > MAX_ALWAYS_LINKED

    @property
    def ring(self) -> ReplicaRing:
        self._ring = self._ring or ReplicaRing(self.listed)
        return self._ring

    @property
    def replica_count(self) -> int:
        """How many replicas take generations, or will in a moment."""
        linked = len(self.open) + len(self._new)
        return len(self.listed) if linked and self.is_on_demand else linked

    def responsive(self, names: Iterable[str] | None = None) -> dict[str, EngineLink]:
        """The open links whose replicas have been heard from lately, and have not just failed."""
        since = time.monotonic() - _RESPONSIVE_WITHIN_S
        return {
            name: link
            for name in (self.open if names is None else names)
            if (link := self.open.get(name)) and link.failed_at < since < link.last_heard
        }

    async def link_to(self, names: list[str]) -> None:
        """Open any links to these replicas that are missing. Wait for them, but not for long."""
        self._want(names)
        while begun := [self._new[name] for name in names if name in self._new]:
            wait_s = max(begun) + _LINKING_TIMEOUT_S - time.monotonic()
            if wait_s <= 0:
                return
            await self._wait_for_a_change(wait_s)

    def usable(self) -> dict[str, EngineLink]:
        """The links to choose from. One that is not responsive is the last resort."""
        return self.responsive() or self.open

    def ask_for_replica(self) -> None:
        if not self._deployment.replicas:
            self._deployment.backlog.ask_for_replica()

    async def ask_replicas(self, method: str) -> list[Any]:
        """Call a method of every replica that is not silent, and give the answers that come."""

        async def ask(name: str) -> Any:
            call = self._deployment.handle.options(method_name=method).remote(name)
            async with asyncio.timeout(_ANSWER_TIMEOUT_S):
                return await result_or_none(call)

        silent = self.open.keys() - self.responsive().keys()
        answers = await asyncio.gather(
            *map(ask, sorted(self.listed - silent)), return_exceptions=True
        )
        return [answer for answer in answers if answer and not isinstance(answer, BaseException)]

    async def wait_until_open(self) -> None:
        """Return when there is at least one open link. Raise `NoReplica` if none will come."""
        while not self.open:
            if not self.listed and not self._may_get_more:
                raise no_replica()
            await self._wait_for_a_change(_LINKING_TIMEOUT_S if self.is_on_demand else None)
            if self.is_on_demand and not self.open:  # Those of the lasting links may be silent.
                self._want(islice(self.ring.nearest_to(os.urandom(8)), _LASTING_LINKS))

    async def _wait_for_a_change(self, timeout_s: float | None) -> None:
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._changed.wait()

    def update_replicas(self, names: set[str], may_get_more: bool) -> None:
        if names != self.listed:
            self._ring = None
        self.listed = names
        self._may_get_more = may_get_more
        self.open = {name: link for name, link in self.open.items() if name in names}
        self._new = {name: since for name, since in self._new.items() if name in names}
        self._lasting = heapq.nsmallest(
            _LASTING_LINKS, names, key=lambda name: xxh3_64_intdigest(self._own_key + name.encode())
        )
        self._want(self._lasting if self.is_on_demand else names)
        self._changed.set()

    def _want(self, names: Iterable[str]) -> None:
        until = time.monotonic() + _UNUSED_LINK_S
        for name in names:
            self._wanted_until[name] = until
            if name not in self._tasks:
                self._new[name] = time.monotonic()
                keep_linked = partial(self._keep_linked, name)
                self._tasks[name] = start_detached("links to a replica", keep_linked)
        if self._tasks and not self._sharing:
            self._sharing = start_detached("shares waiting work", self._keep_sharing)

    def _is_wanted(self, name: str) -> bool:
        is_lasting = not self.is_on_demand or name in self._lasting
        return name in self.listed and (is_lasting or time.monotonic() < self._wanted_until[name])

    async def _keep_sharing(self) -> None:
        while self._tasks:
            await asyncio.sleep(_CHECK_EVERY_S)
            links = [link for link in self._links if link.is_open]
            usable = self.responsive().values()
            share_backlog(links, usable)
            share_sessions_on_hold(links, usable)
        self._sharing = None

    async def _keep_linked(self, name: str) -> None:
        logged_refusal = None
        first_pauses_s = list(_FIRST_PAUSES_S)
        while self._is_wanted(name):
            link = await self._run_link(name)
            if link.refusal and link.refusal != logged_refusal:
                logger.error(
                    "The engine %s of %s cannot be used: %s.", name, self._config.name, link.refusal
                )
                logged_refusal = link.refusal
            if name in self._new and first_pauses_s:
                await asyncio.sleep(first_pauses_s.pop(0))
            elif self._is_wanted(name):
                self._new.pop(name, None)
                await asyncio.sleep(_CHECK_EVERY_S)
        self._new.pop(name, None)
        del self._tasks[name], self._wanted_until[name]

    async def _run_link(self, name: str) -> EngineLink:
        """Make one link to a replica, and return it when it has ended."""
        link = EngineLink(self._deployment.socket, on_open=lambda: self._add(name, link))
        # Serve pickles arguments, and a replica of another release may not have this one's classes.
        address = SimpleNamespace(**asdict(link.address))
        handle = self._deployment.handle
        call = asyncio.create_task(result_or_none(handle.link.remote(name, address)))
        self._links.add(link)
        try:
            while not call.done() and self._is_worth_keeping(name, link):
                await asyncio.wait([call], timeout=_CHECK_EVERY_S)
                if name not in self.open and link.is_open:  # Serve may have listed it again.
                    self._add(name, link)
        finally:
            call.cancel()
            self._links.remove(link)
            self.open.pop(name, None)
            self._update_context_length()
            if link.streams:
                logger.warning(
                    "Lost the engine %s of %s with %d streams.",
                    name,
                    self._config.name,
                    len(link.streams),
                )
            link.close()
        return link

    def _add(self, name: str, link: EngineLink) -> None:
        if name not in self.listed:
            return
        if link.info.revision not in (None, self._config.revision):
            logger.warning(
                "The engine %s of %s has the weights of %s, and this router the tokenizer of %s.",
                name,
                self._config.name,
                link.info.revision,
                self._config.revision,
            )
        self.open[name] = link
        self._new.pop(name, None)
        self._deployment.has_been_linked = True
        self.slots = link.info.slots
        self._update_context_length()
        self._changed.set()

    def _update_context_length(self) -> None:
        """In a large fleet, the first few links stand for all."""
        links = islice(self.open.values(), MAX_ALWAYS_LINKED)
        lengths = [link.info.context_length for link in links]
        self.context_length = min(lengths, default=self.context_length)

    def _is_worth_keeping(self, name: str, link: EngineLink) -> bool:
        silence_s = time.monotonic() - link.last_heard
        if link.is_closed or silence_s >= self._config.stall_timeout_s:
            return False
        if name in self.listed:
            return bool(link.streams) or self._is_wanted(name)
        # A replica that Serve no longer lists is dead, or is draining and will finish its streams.
        return bool(link.streams) and silence_s < _DRAINING_SILENCE_S
