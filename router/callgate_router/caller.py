"""Who sent a request."""

from dataclasses import dataclass

from callgate_router.tenants.tenant import ANYONE, Tenant


@dataclass(frozen=True)
class Caller:
    tenant: Tenant = ANYONE
    x_request_id: str | None = None  # The client's own, or else the server's.
    traceparent: str | None = None
