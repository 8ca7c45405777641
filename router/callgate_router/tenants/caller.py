"""The sender of a request."""

from dataclasses import dataclass

from callgate_router.tenants.tenant import ANYONE, Tenant


@dataclass(frozen=True)
class Caller:
    """The tenant that sent a request, and the ids by which the client can trace that request."""

    tenant: Tenant = ANYONE
    x_request_id: str | None = None  # The client's own, or else one that the server made up.
    traceparent: str | None = None  # The header of W3C Trace Context.
