"""The FastAPI application."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

import msgspec
from fastapi import FastAPI
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from callgate_router.errors import RequestError, unavailable
from callgate_router.fleet import Fleet
from callgate_router.http.failure import error_response
from callgate_router.http.gate import Gate
from callgate_router.http.routes import Routes
from callgate_router.router import Router


def create_app(router: Router, survey: Callable[[], Awaitable[Fleet]] | None = None) -> FastAPI:
    """Only a router in a cluster has a `survey`."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.loading, running = asyncio.create_task(router.ready()), asyncio.create_task(router.run())
        yield
        app.state.loading.cancel()
        running.cancel()

    async def health(request: Request) -> Response:
        if not app.state.loading.done():
            raise unavailable("The models are still loading.")
        return JSONResponse({"status": "ok"})

    async def router_health(request: Request) -> Response:
        """For a load balancer, which must go on sending other models' requests while one loads."""
        if router.is_stopping:
            raise unavailable("This router is stopping.")
        return JSONResponse({"status": "ok"})

    async def metrics(request: Request) -> Response:
        return Response(generate_latest(router.books.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def tenants(request: Request) -> Response:
        directory = router.directory
        listed = [each.model_dump(exclude={"keys"}) | {"keys": len(each.keys)} for each in directory.access.tenants]
        store = None if not router.store.exists else "up" if router.store.is_up else "down"
        return JSONResponse({"tenants": listed, "refused_edit": directory.problem, "store": store})

    async def status(request: Request) -> Response:
        assert survey
        return Response(msgspec.json.encode(await survey()), media_type="application/json")

    app = FastAPI(title="Callgate", lifespan=lifespan, openapi_url=None)
    # Plain routes: bodies are decoded with msgspec, and FastAPI's own resolution of parameters would only cost CPU.
    for method, path, endpoint in Routes(router).table:
        app.add_route(path, endpoint, [method])
    app.add_route("/health", health)
    app.add_route("/health/router", router_health)
    app.add_route("/metrics", metrics)
    app.add_route("/admin/tenants", tenants)
    if survey:
        app.add_route("/admin/status", status)
    app.add_middleware(Gate, router=router)
    for kind in (RequestError, HTTPException, Exception):
        app.add_exception_handler(kind, partial(error_response, router.books.metrics))
    return app
