"""The FastAPI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from callgate_router.apis.openai.envelope import error_body
from callgate_router.errors import RequestError, unavailable
from callgate_router.http.incoming import check_key
from callgate_router.http.openai_routes import Endpoint, OpenAIRoutes
from callgate_router.router import Router

_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def create_app(router: Router, key_digests: tuple[str, ...] = ()) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.loading = asyncio.create_task(router.ready())
        yield
        app.state.loading.cancel()

    async def health(request: Request) -> Response:
        if not app.state.loading.done():
            raise unavailable("The models are still loading.")
        return JSONResponse({"status": "ok"})

    async def metrics(request: Request) -> Response:
        return Response(generate_latest(router.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    def guarded(endpoint: Endpoint) -> Endpoint:
        async def with_key(request: Request) -> Response:
            check_key(request, key_digests)
            return await endpoint(request)

        return with_key

    app = FastAPI(title="Callgate", lifespan=lifespan, openapi_url=None)
    # Plain routes: bodies are decoded with msgspec, and FastAPI's own resolution of parameters would only cost CPU.
    for method, path, endpoint in OpenAIRoutes(router).table:
        app.add_route(path, guarded(endpoint), [method])
    app.add_route("/health", health)
    app.add_route("/metrics", metrics)
    for kind in (RequestError, HTTPException, Exception):
        app.add_exception_handler(kind, _error_response)
    return app


async def _error_response(request: Request, cause: Exception) -> Response:
    match cause:
        case RequestError():
            error = cause
        case HTTPException():
            error = RequestError(f"{cause.detail}: {request.method} {request.url.path}", status=cause.status_code)
        case _:
            error = RequestError("The server failed to handle the request.", status=500)
    return Response(error_body(error), error.status, _ERROR_HEADERS.get(error.status), "application/json")
