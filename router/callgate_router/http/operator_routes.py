"""The routes that operators and their tools use: health probes, metrics and the status."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from callgate_router.core.errors import server_is_stopping, unavailable
from callgate_router.http.handlers import RouteTable, json_response
from callgate_router.service.router import Router
from callgate_router.service.status import ClusterStatus

FetchClusterStatus = Callable[[], Awaitable[ClusterStatus]]
FetchMetricsPage = Callable[[], Awaitable[bytes]]


class OperatorRoutes:
    """The handlers of the operators' routes."""

    def __init__(
        self,
        router: Router,
        cluster_status: FetchClusterStatus | None,
        engine_metrics: FetchMetricsPage | None,
    ) -> None:
        self._router = router
        self._cluster_status = cluster_status
        self._engine_metrics = engine_metrics
        self.table: RouteTable = [
            ("GET", "/health", self.health),
            ("GET", "/health/router", self.router_health),
            ("GET", "/metrics", self.metrics),
            ("GET", "/admin/tenants", self.tenants),
        ]
        if cluster_status:
            self.table.append(("GET", "/admin/status", self.status))

    async def health(self, request: Request) -> Response:
        """Succeed from when every model is ready or has failed, until the router stops."""
        if self._router.open_requests.refuses_more:
            raise server_is_stopping()
        if not request.app.state.loading.done():
            raise unavailable("The models are still loading.")
        return JSONResponse({"status": "ok"})

    async def router_health(self, request: Request) -> Response:
        """Succeed until this router begins to stop, whether or not the models have loaded.

        This is the probe for a load balancer, which must go on sending requests for the other
        models while one loads.
        """
        if self._router.is_stopping:
            raise unavailable("This router is stopping.")
        return JSONResponse({"status": "ok"})

    async def metrics(self, request: Request) -> Response:
        """Return the router's Prometheus metrics, followed by the engines'."""
        engines_page = await self._engine_metrics() if self._engine_metrics else b""
        router_page = generate_latest(self._router.accounting.metrics.registry)
        return Response(router_page + engines_page, media_type=CONTENT_TYPE_LATEST)

    async def tenants(self, request: Request) -> Response:
        """List the tenants that are in force. Of their keys, only the number is shown."""
        directory = self._router.directory
        tenants = [
            tenant.model_dump(exclude={"keys"}) | {"keys": len(tenant.keys)}
            for tenant in directory.access.tenants
        ]
        content = {
            "tenants": tenants,
            "refused_edit": directory.refused_edit,
            "store": self._store_state(),
        }
        return JSONResponse(content)

    async def status(self, request: Request) -> Response:
        assert self._cluster_status
        status = await self._cluster_status()
        refused_edit = status.refused_edit or self._router.directory.refused_edit
        return json_response(replace(status, refused_edit=refused_edit))

    def _store_state(self) -> str | None:
        store = self._router.store
        if not store.is_configured:
            return None
        return "up" if store.is_up else "down"
