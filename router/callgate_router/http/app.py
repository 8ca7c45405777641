"""The router's FastAPI application, put together from its routes and middleware."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from callgate_router.batch.runner import BatchRunner
from callgate_router.config.router import Cors
from callgate_router.core.background import keep_running
from callgate_router.core.errors import RequestError
from callgate_router.http.admin_routes import AdminRoutes
from callgate_router.http.batch_routes import BatchRoutes
from callgate_router.http.description import DescriptionRoutes
from callgate_router.http.error_response import error_response
from callgate_router.http.middleware import TenantMiddleware
from callgate_router.http.operator_routes import (
    FetchClusterStatus,
    FetchMetricsPage,
    OperatorRoutes,
)
from callgate_router.http.routes import Routes
from callgate_router.http.tenant_shares import TenantShares
from callgate_router.service.router import Router

# A browser hides a response's other headers from a page of another origin.
_HEADERS_FOR_PAGES = (
    "request-id", "x-request-id", "retry-after", "x-should-retry", "x-callgate-model",
    "x-ratelimit-limit-requests", "x-ratelimit-remaining-requests", "x-ratelimit-reset-requests",
    "x-ratelimit-limit-tokens", "x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens",
)  # fmt: skip


def create_app(
    router: Router,
    cluster_status: FetchClusterStatus | None = None,
    engine_metrics: FetchMetricsPage | None = None,
) -> FastAPI:
    """Return the application that serves `router` and runs its background work.

    Only a router in a cluster has `cluster_status` and `engine_metrics`.
    """
    shares = TenantShares(router.config.router.max_requests_per_tenant)
    batches = BatchRunner(router)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        await router.read_database()
        # `/health` looks at this task.
        app.state.loading = asyncio.create_task(keep_running("waits for models", router.ready))
        tasks = [
            app.state.loading,
            asyncio.create_task(router.run()),
            asyncio.create_task(keep_running("drops slow readers", shares.drop_slow_readers)),
        ]
        if router.database.is_configured:
            tasks.append(asyncio.create_task(keep_running("runs batches", batches.looking.run)))
        yield
        router.is_stopping = True
        await batches.hand_back_all()
        await router.accounting.flush()
        for task in tasks:
            task.cancel()

    app = FastAPI(title="Callgate", lifespan=lifespan, openapi_url=None)

    routes = [
        *Routes(router).table,
        *BatchRoutes(router, batches).table,
        *OperatorRoutes(router, cluster_status, engine_metrics).table,
        *AdminRoutes(router).table,
    ]
    # These are plain Starlette routes. The handlers decode bodies with msgspec, so FastAPI's
    # resolution of parameters would only cost CPU.
    for method, path, handler in routes + DescriptionRoutes(routes).table:
        app.add_route(path, handler, [method])

    # The middleware that is added last runs first. CORS must come before the check of keys, since
    # a preflight request has no key, and a page must be able to read a 401.
    app.add_middleware(TenantMiddleware, router=router, shares=shares)
    _add_cors(app, router.config.router.cors)

    handle_error = partial(error_response, router.accounting.metrics)
    for exception_class in (RequestError, HTTPException, Exception):
        app.add_exception_handler(exception_class, handle_error)
    return app


def _add_cors(app: FastAPI, cors: Cors) -> None:
    if cors.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=cors.allowed_origins,
            allow_methods=[method.upper() for method in cors.allowed_methods],
            allow_headers=cors.allowed_headers,
            allow_credentials=cors.allow_credentials,
            expose_headers=_HEADERS_FOR_PAGES,
        )
