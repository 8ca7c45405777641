"""The limits that keep one tenant from filling a router, whatever that tenant's quota."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from starlette.types import Message, Receive, Scope

from callgate_router.http.direct_connection import direct_connection
from callgate_router.tenants.reservation import rate_limit_error
from callgate_router.tenants.tenant import Tenant

# These two are for all of a tenant's open requests together.
MAX_BODY_BYTES_PER_TENANT = 512 * 2**20
MAX_UNREAD_BYTES_PER_TENANT = 256 * 2**20
_STARTS_PER_TURN = 16  # Of the event loop. Other tenants' tokens are sent between two turns.
_CHECK_UNREAD_EVERY_S = 0.25


@dataclass
class _Share:
    open_requests: int = 0
    body_bytes: int = 0
    transports: list[asyncio.Transport] = field(default_factory=list)
    starts: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_STARTS_PER_TURN))


class TenantShares:
    """What each tenant holds of one router: open requests, their bodies, and unread replies.

    A tenant that is the only one has no such limits.
    """

    def __init__(self, max_open_requests: int) -> None:
        self._max_open_requests = max_open_requests
        self._shares: defaultdict[str, _Share] = defaultdict(_Share)

    def check_room(self, tenant: Tenant) -> None:
        """Raise a 429 if the tenant may open no further request."""
        if self._shares[tenant.name].open_requests >= self._max_open_requests:
            raise rate_limit_error(f"{self._max_open_requests} open requests on one router")

    @asynccontextmanager
    async def taken_by(self, scope: Scope, receive: Receive) -> AsyncIterator[Receive]:
        """Count a request against its tenant. It must read its body with the `receive` given."""
        tenant = scope["tenant"]
        if tenant.is_only_tenant:
            yield receive
            return
        share = self._shares[tenant.name]
        received_bytes = 0

        async def receive_and_count() -> Message:
            nonlocal received_bytes
            message = await receive()
            size = len(message.get("body", b""))
            received_bytes += size
            share.body_bytes += size
            if size and share.body_bytes > MAX_BODY_BYTES_PER_TENANT:
                limit = f"{MAX_BODY_BYTES_PER_TENANT} bytes in open requests on one router"
                raise rate_limit_error(limit)
            return message

        connection = direct_connection(scope)
        share.open_requests += 1
        if connection:
            share.transports.append(connection.transport)
        try:
            async with share.starts:
                await asyncio.sleep(0)
            yield receive_and_count
        finally:
            share.open_requests -= 1
            share.body_bytes -= received_bytes
            if connection:
                share.transports.remove(connection.transport)

    async def drop_slow_readers(self) -> None:
        """Until cancelled, close the fullest connections of a tenant that has too much unread."""
        while True:
            await asyncio.sleep(_CHECK_UNREAD_EVERY_S)
            for share in self._shares.values():
                unread_bytes = 0
                for transport in sorted(share.transports, key=_unread_bytes):
                    unread_bytes += _unread_bytes(transport)
                    if unread_bytes > MAX_UNREAD_BYTES_PER_TENANT:
                        transport.abort()


def _unread_bytes(transport: asyncio.Transport) -> int:
    return transport.get_write_buffer_size()
