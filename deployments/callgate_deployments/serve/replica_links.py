"""Keeping a router linked to every replica of one version of a model."""

import asyncio
import logging
import time
from functools import partial
from types import SimpleNamespace
from typing import Any

from msgspec.structs import asdict

from callgate_deployments.channel.router_end import EngineLink
from callgate_deployments.serve.calls import result_or_none, start_detached
from callgate_deployments.serve.engine_deployment import EngineDeployment
from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import no_replica

logger = logging.getLogger(__name__)

_CHECK_EVERY_S = 1
_ANSWER_TIMEOUT_S = 5
# The first call to a replica may come before the handle has heard of it, so it is soon repeated.
_FIRST_PAUSES_S = (0.05, 0.1, 0.2, 0.4)
_RESPONSIVE_WITHIN_S = 4
_DRAINING_SILENCE_S = 10  # A replica that Serve no longer lists is given up after this silence.


class ReplicaLinks:
    """A link to each replica of a deployment, made again whenever it breaks.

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
        self._new: set[str] = set()  # The replicas whose first link is being made.
        self._may_get_more = True
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()

    @property
    def replica_count(self) -> int:
        """How many replicas take generations, or will in a moment."""
        return len(self.open) + len(self._new)

    def responsive(self) -> dict[str, EngineLink]:
        """The open links whose replicas have been heard from lately, and have not just failed."""
        since = time.monotonic() - _RESPONSIVE_WITHIN_S
        return {
            name: link
            for name, link in self.open.items()
            if link.failed_at < since < link.last_heard
        }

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
            self._changed.clear()
            await self._changed.wait()

    def update_replicas(self, names: set[str], may_get_more: bool) -> None:
        self.listed = names
        self._may_get_more = may_get_more
        self.open = {name: link for name, link in self.open.items() if name in names}
        self._new &= names
        for name in names - self._tasks.keys():
            self._new.add(name)
            self._tasks[name] = start_detached(
                "links to a replica", partial(self._keep_linked, name)
            )
        self._changed.set()

    async def _keep_linked(self, name: str) -> None:
        logged_refusal = None
        first_pauses_s = list(_FIRST_PAUSES_S)
        while name in self.listed:
            link = await self._run_link(name)
            if link.refusal and link.refusal != logged_refusal:
                logger.error(
                    "The engine %s of %s cannot be used: %s.", name, self._config.name, link.refusal
                )
                logged_refusal = link.refusal
            if name in self._new and first_pauses_s:
                await asyncio.sleep(first_pauses_s.pop(0))
            else:
                self._new.discard(name)
                await asyncio.sleep(_CHECK_EVERY_S)
        del self._tasks[name]

    async def _run_link(self, name: str) -> EngineLink:
        """Make one link to a replica, and return it when it has ended."""
        link = EngineLink(self._deployment.socket, on_open=lambda: self._add(name, link))
        # Serve pickles arguments, and a replica of another release may not have this one's classes.
        address = SimpleNamespace(**asdict(link.address))
        handle = self._deployment.handle
        call = asyncio.create_task(result_or_none(handle.link.remote(name, address)))
        try:
            while not call.done() and self._is_worth_keeping(name, link):
                await asyncio.wait([call], timeout=_CHECK_EVERY_S)
                if name not in self.open and link.is_open:  # Serve may have listed it again.
                    self._add(name, link)
                self._share_backlog(link)
                self._share_sessions_on_hold(link)
        finally:
            call.cancel()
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
        self._new.discard(name)
        self._deployment.has_been_linked = True
        self.slots = link.info.slots
        self._update_context_length()
        self._changed.set()

    def _update_context_length(self) -> None:
        lengths = [link.info.context_length for link in self.open.values()]
        self.context_length = min(lengths, default=self.context_length)

    def _is_worth_keeping(self, name: str, link: EngineLink) -> bool:
        silence_s = time.monotonic() - link.last_heard
        if link.is_closed or silence_s >= self._config.stall_timeout_s:
            return False
        # A replica that Serve no longer lists is dead, or is draining and will finish its streams.
        return name in self.listed or (bool(link.streams) and silence_s < _DRAINING_SILENCE_S)

    def _share_backlog(self, link: EngineLink) -> None:
        """Move this link's waiting generations to a replica with free slots, such as a new one."""
        if not link.is_open or link.load <= link.info.slots:
            return
        idlest = min(self.responsive().values(), key=lambda other: other.load, default=link)
        if idlest.load < idlest.info.slots:
            waiting = link.load - link.info.slots
            half_the_difference = (link.load - idlest.load) // 2
            link.hand_over(min(waiting, half_the_difference), idlest)

    def _share_sessions_on_hold(self, link: EngineLink) -> None:
        """Move sessions that wait for room to a replica with far more of it, such as a new one."""
        if not link.is_open or not link.view.load.sessions_on_hold:
            return
        emptiest = min(self.responsive().values(), key=lambda it: it.view.load.live, default=link)
        if emptiest.view.load.live < link.view.load.live / 2:
            link.hand_over(1, emptiest)
