"""A model's deployment in Serve, as one router sees it. It need not exist yet."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ray import serve

from callgate_deployments.channel.router_end import RouterSocket
from callgate_deployments.serve.backlog import Backlog
from callgate_deployments.serve.names import DeploymentAddress
from callgate_deployments.serve.ray_internals import follow_replicas, handle_to
from callgate_deployments.serve.status_messages import has_given_up, is_healthy, startup_failure

VERSION = "version"  # The key in a replica's metadata that has the version of its model.


class ServeStatus:
    """Serve's status of all applications. It is costly, so a router's models share one answer."""

    def __init__(self) -> None:
        self._applications: dict[str, Any] = {}
        self._asked_at = float("-inf")
        self._lock = asyncio.Lock()

    async def applications(self, max_age_s: float) -> dict[str, Any]:
        oldest = time.monotonic() - max_age_s
        async with self._lock:
            if self._asked_at < oldest:
                asked_at = time.monotonic()
                self._applications = (await asyncio.to_thread(serve.status)).applications
                self._asked_at = asked_at
            return self._applications


@dataclass(frozen=True)
class Health:
    """How Serve is getting on with a deployment."""

    is_settled: bool = False  # Whether it runs what it was told to.
    failure: str | None = None  # Why replicas do not start.
    is_hopeless: bool = False  # Whether Serve has stopped trying.


class EngineDeployment:
    """The replicas that Serve lists, and the ways to reach them. `on_change` hears of new lists."""

    def __init__(
        self,
        address: DeploymentAddress,
        socket: RouterSocket,
        status: ServeStatus,
        on_change: Callable[[], None],
    ) -> None:
        self.address = address
        self.socket = socket
        self.backlog = Backlog(address)
        self.replicas: dict[str, str] = {}  # The version of each, by its name.
        self.has_been_linked = False
        self._status = status
        self._on_change = on_change
        self._is_available = True
        self._stop_following = follow_replicas(address, self._update)

    @cached_property
    def handle(self) -> Any:
        return handle_to(self.address)

    def replicas_of(self, version: str) -> set[str]:
        return {name for name, its_version in self.replicas.items() if its_version == version}

    async def health(self, max_age_s: float) -> Health:
        applications = await self._status.applications(max_age_s)
        application = applications.get(self.address.application)
        if not application:
            return Health()
        failure = startup_failure(application, self.address.name)
        is_hopeless = has_given_up(application, self.address.name) or not self._is_available
        return Health(
            is_settled=is_healthy(application, self.address.name),
            failure=failure,
            is_hopeless=bool(failure) and is_hopeless,
        )

    def close(self) -> None:
        self._stop_following()
        self.replicas = {}

    def _update(self, metadata_by_replica: dict[str, dict[str, Any]], is_available: bool) -> None:
        self.replicas = {name: each.get(VERSION, "") for name, each in metadata_by_replica.items()}
        self._is_available = is_available
        self._on_change()
