"""A LoRA adapter as a model of the catalog."""

import asyncio
from dataclasses import dataclass

from callgate_router.core.errors import no_replica
from callgate_router.models.served_model import ModelVersion, ServedModel

_LOADING_TIMEOUT_S = 60  # How long a request waits for the edit that adds its adapter.
_POLL_S = 0.1


@dataclass(frozen=True)
class ServedAdapter:
    """A `ServedModel` that consists of those versions of its `base` that have the adapter.

    A request goes to an engine even if the router has found a fault with the adapter, as the fault
    may have passed. The engine reports the cause.
    """

    base: ServedModel
    name: str
    adapter_names = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def running(self) -> dict[ModelVersion, int]:
        return {
            version.with_adapter(self.name): count
            for version, count in self.base.running.items()
            if self.name in version.model.adapters
        }

    @property
    def current(self) -> ModelVersion | None:
        for version in (self.base.current, *self.base.running):
            if version and self.name in version.model.adapters:
                return version.with_adapter(self.name)
        return None

    @property
    def is_offered(self) -> bool:
        return self.base.is_offered and bool(self.current) and not self.problem

    @property
    def problem(self) -> str | None:
        current = self.current
        return current.model.adapters[self.name].problem if current else self.base.problem

    def ask_for_replica(self) -> None:
        self.base.ask_for_replica()

    async def upcoming_version(self) -> ModelVersion:
        for _ in range(int(_LOADING_TIMEOUT_S / _POLL_S)):
            version = await self.base.upcoming_version()
            if self.name in version.model.adapters:
                return version.with_adapter(self.name)
            if self.base.problem or self.name not in self.base.adapter_names:
                break
            await asyncio.sleep(_POLL_S)
        raise no_replica()

    async def wait_until_started(self) -> None:
        await self.base.wait_until_started()
