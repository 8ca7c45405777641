"""The sender of a request."""

from dataclasses import dataclass
from typing import NamedTuple

from callgate_router.tenants.tenant import ANYONE, Tenant


class BatchLine(NamedTuple):
    """A line of a batch. It has the same request id however often it is tried."""

    batch_id: str
    request_id: str


@dataclass(frozen=True)
class Caller:
    """The tenant that sent a request, and the ids by which the client can trace that request."""

    tenant: Tenant = ANYONE
    key_name: str | None = None  # None if the cluster needs no key.
    x_request_id: str | None = None  # The client's own, or else one that the server made up.
    traceparent: str | None = None  # The header of W3C Trace Context.
    batch_line: BatchLine | None = None  # If the request is one.
    session: str | None = None  # An agent's id for its session, from a header.
