"""The middleware that every request passes before it reaches its route."""

import re

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from callgate_router.accounting.endings import ending_of
from callgate_router.accounting.logs import x_request_id
from callgate_router.core.errors import RequestError, server_is_stopping
from callgate_router.http.authentication import authenticate, is_public
from callgate_router.http.direct_connection import wait_until_sent
from callgate_router.http.error_response import error_response
from callgate_router.http.tenant_shares import TenantShares
from callgate_router.service.endpoints import ENDPOINTS
from callgate_router.service.router import Router
from callgate_router.tenants.caller import Caller

_LOGGABLE_REQUEST_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
# Claude Code's, OpenCode's, Codex's two, and the one that Ray and vLLM read.
_SESSION_HEADERS = frozenset(
    {"x-claude-code-session-id", "x-session-affinity", "session-id", "session_id", "x-session-id"}
)


class TenantMiddleware:
    """ASGI middleware that finds each request's tenant by its key.

    It sets `scope["tenant"]` and `scope["key_name"]`.
    A request to run a model also gets its `scope["accounting"]` here. However that request ends,
    this middleware sees that it is recorded.
    """

    def __init__(self, app: ASGIApp, router: Router, shares: TenantShares) -> None:
        self._app = app
        self._router = router
        self._shares = shares

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._identify(scope)
            if tenant := scope["tenant"]:
                if self._router.open_requests.refuses_more:
                    raise server_is_stopping()
                self._shares.check_room(tenant)
        except RequestError as error:
            # The application's exception handlers do not cover middleware.
            response = await error_response(self._router.accounting.metrics, Request(scope), error)
            await response(scope, receive, send)
            return
        if tenant:
            await self._call_for_tenant(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _identify(self, scope: Scope) -> None:
        """Check the request's key, and note its id for the log. Not every route has a tenant."""
        directory = self._router.directory
        scope["tenant"] = None
        if scope["type"] != "http" or is_public(directory, scope["path"]):
            return
        headers = Headers(scope=scope)
        request_id = headers.get("x-request-id", "")
        x_request_id.set(request_id if _LOGGABLE_REQUEST_ID.fullmatch(request_id) else None)
        key = await authenticate(self._router, scope["path"], headers)
        tenant = scope["tenant"] = key.tenant
        scope["key_name"] = key.name
        if tenant and scope["method"] == "POST" and scope["path"] in ENDPOINTS:
            caller = Caller(
                tenant=tenant,
                key_name=key.name,
                x_request_id=x_request_id.get(),
                traceparent=headers.get("traceparent"),
                session=next(
                    (value for name, value in headers.items() if name in _SESSION_HEADERS), None
                ),
            )
            scope["accounting"] = self._router.begin_request(caller)

    async def _call_for_tenant(self, scope: Scope, receive: Receive, send: Send) -> None:
        open_requests = self._router.open_requests
        open_requests.count += 1
        ending = ending_of(None)
        try:
            async with self._shares.taken_by(scope, receive) as counting_receive:
                await self._app(scope, counting_receive, send)
                # A response that the client does not read still takes up the router's memory.
                await wait_until_sent(scope)
        except Exception as error:
            ending = ending_of(error)
            raise
        finally:
            open_requests.count -= 1
            if accounting := scope.get("accounting"):
                await accounting.close(ending)
