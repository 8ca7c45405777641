"""What every request passes first: its key says whose it is, and no tenant may hold too much of this router."""

import re
from collections import Counter

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from callgate_router.errors import RequestError
from callgate_router.http.failure import error_response
from callgate_router.http.outlet import taken
from callgate_router.logs import x_request_id
from callgate_router.router import Router
from callgate_router.tenants.allowance import over_limit
from callgate_router.tenants.tenant import Tenant

OPEN_PATHS = ("/health", "/health/router")
ADMIN_PATHS = ("/metrics", "/admin/")
_PLAIN_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
MAX_HELD_BYTES = 512 * 2**20  # The bodies of a tenant's open requests.


class Gate:
    """Leaves the tenant in the request's scope."""

    def __init__(self, app: ASGIApp, router: Router) -> None:
        self._app = app
        self._directory = router.directory
        self._metrics = router.books.metrics
        self._most = router.config.router.max_requests_per_tenant
        self._open = Counter[str]()
        self._held = Counter[str]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            tenant = scope["tenant"] = self._identify(scope) if scope["type"] == "http" else None
            if tenant and self._open[tenant.name] >= self._most:
                raise over_limit(f"{self._most} open requests on one router", 1)
        except RequestError as error:
            response = await error_response(self._metrics, Request(scope), error)
            return await response(scope, receive, send)
        if not tenant or tenant.alone:
            return await self._app(scope, receive, send)
        return await self._within_share(tenant.name, scope, receive, send)

    async def _within_share(self, tenant: str, scope: Scope, receive: Receive, send: Send) -> None:
        held = 0

        async def counted() -> Message:
            nonlocal held
            message = await receive()
            size = len(message.get("body", b""))
            held += size
            self._held[tenant] += size
            if size and self._held[tenant] > MAX_HELD_BYTES:
                raise over_limit(f"{MAX_HELD_BYTES} bytes in open requests on one router", 1)
            return message

        self._open[tenant] += 1
        try:
            await self._app(scope, counted, send)
            await taken(scope)
        finally:
            self._open[tenant] -= 1
            self._held[tenant] -= held

    def _identify(self, scope: Scope) -> Tenant | None:
        directory, path = self._directory, scope["path"]
        is_admin_route = path.startswith(ADMIN_PATHS)
        if path in OPEN_PATHS or (path == "/metrics" and not directory.guards_admin_routes):
            return None
        headers = Headers(scope=scope)
        plain = _PLAIN_ID.fullmatch(headers.get("x-request-id", ""))
        x_request_id.set(plain[0] if plain else None)
        keys = _keys(headers)
        tenant = next(filter(None, map(directory.tenant, keys)), None)
        is_admin = any(map(directory.is_admin, keys))
        if not (tenant or is_admin):
            message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            raise RequestError(message, status=401, code="invalid_api_key")
        if is_admin_route and (is_admin or not directory.guards_admin_routes):
            return None
        if is_admin_route or not tenant:
            needed = "an admin key" if is_admin_route else "a tenant's key"
            raise RequestError(f"This route needs {needed}.", status=403, code="permission_denied")
        return tenant


def _keys(headers: Headers) -> list[str]:
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    return [bearer.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", "").strip()]
