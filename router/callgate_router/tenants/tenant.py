"""A tenant, as the router sees it."""

import hashlib
from dataclasses import dataclass

from callgate_router.config.access import DEFAULT_TENANT, Limits

NO_LIMITS = Limits()


@dataclass(frozen=True)
class Tenant:
    """A user of the cluster, with its own models, limits, share of the queue and prompt cache."""

    name: str
    models: frozenset[str] | None = None  # Of models, aliases or routes. None allows all.
    weight: float = 1  # Its share of an engine, relative to the other tenants that are waiting.
    limits: Limits = NO_LIMITS
    is_only_tenant: bool = False  # If so, there is nobody to isolate it from.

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
