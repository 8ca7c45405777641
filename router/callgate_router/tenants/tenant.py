"""A tenant, as the router sees it."""

import hashlib
from dataclasses import dataclass

from callgate_router.config.access import DEFAULT_TENANT, Limits


@dataclass(frozen=True)
class Tenant:
    name: str
    models: frozenset[str] | None = None  # By their configured names. None: all.
    weight: float = 1
    limits: Limits = Limits()  # noqa: RUF009
    alone: bool = False  # Whether the cluster has no other tenant to be kept apart from.

    def may_use(self, model: str) -> bool:
        return self.models is None or model in self.models

    def salt(self, own: str | None) -> str | None:
        """The salt of the prompt caches. A client's `own` divides its tenant's cache, and never selects another's."""
        return own if self.alone else hashlib.sha256(repr((self.name, own)).encode()).hexdigest()


ANYONE = Tenant(DEFAULT_TENANT, alone=True)
