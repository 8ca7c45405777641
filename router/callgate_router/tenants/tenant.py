"""A tenant, as the router sees it."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Self

from callgate_router.config.access import DEFAULT_TENANT, Limits


@dataclass(frozen=True)
class Tenant:
    """A user of the cluster, with its own models, limits, share of the queue and prompt cache."""

    name: str
    models: frozenset[str] | None = None  # Of models, aliases or routes. None allows all.
    weight: float = 1  # Its share of an engine, relative to the other tenants that are waiting.
    limits: Limits = field(default_factory=Limits)
    is_only_tenant: bool = False  # If so, there is nobody to isolate it from.
    capture: bool = False
    in_background: bool = False  # See `for_batches`.

    @property
    def lane(self) -> str:
        """The name under which its work waits in a router. Its batches wait apart."""
        return f"{self.name}\0batches" if self.in_background else self.name

    def for_batches(self) -> Self:
        """The tenant as its batches run: within its budgets, but leaving it all its rate limits."""
        budgets = Limits.model_validate(self.limits.budgets)
        return replace(self, limits=budgets, in_background=True)

    def may_use(self, names: tuple[str, ...]) -> bool:
        """Whether it may use the model or the route that has these names."""
        return self.models is None or not self.models.isdisjoint(names)

    def cache_salt(self, request_salt: str | None) -> str | None:
        """Return the salt for the prompt caches, given the request's own, if it has one.

        The tenant's name is hashed in. A client can therefore divide its tenant's cache further,
        but can never select another tenant's.
        """
        if self.is_only_tenant:
            return request_salt
        return hashlib.sha256(repr((self.name, request_salt)).encode()).hexdigest()


ANYONE = Tenant(DEFAULT_TENANT, is_only_tenant=True)
"""The tenant of every request when no API key is required."""
