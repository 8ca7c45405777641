"""One replica of the router deployment: behind Serve's proxy, or on a port of its own."""

import gc
from functools import partial
from typing import Any

from fastapi import FastAPI
from ray.util import get_node_ip_address

from callgate_deployments.access_memory import AccessMemory
from callgate_deployments.autoscaling import OPEN_REQUESTS
from callgate_deployments.channel.router_end import Hub
from callgate_deployments.metrics_port import serve_metrics
from callgate_deployments.remote_engine import RemoteEngine
from callgate_deployments.survey import survey
from callgate_router.config.schema import Config
from callgate_router.http.app import create_app
from callgate_router.http.server import HttpServer
from callgate_router.logs import log_as_json
from callgate_router.model import Model
from callgate_router.router import Router


def _start(config: Config, handles: dict[str, Any]) -> Router:
    log_as_json(config.json_log)
    hub = Hub(get_node_ip_address())
    engines = {model.name: RemoteEngine(handles[model.name], hub, model) for model in config.models}
    router = Router(config, [Model(model) for model in config.models], engines, AccessMemory(config))
    serve_metrics(router.books.metrics.registry, config.metrics_port)
    gc.freeze()  # Otherwise each full collection walks the libraries and vocabularies, and stalls every stream.
    gc.set_threshold(700, 10, 200)  # Even walking only the open streams does, and a reply that ends leaves no cycle.
    return router


class ProxiedRouter:
    async def __init__(self, config: Config, handles: dict[str, Any]) -> None:  # type: ignore[misc]
        self._api = create_app(_start(config, handles), partial(survey, handles))

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._api


class ListeningRouter:
    """Serve does not see its requests, so it reports their number for scaling, and drains them when it is stopped."""

    async def __init__(self, config: Config, handles: dict[str, Any]) -> None:  # type: ignore[misc]
        assert config.router.listen
        self._router = _start(config, handles)
        self._server = HttpServer(create_app(self._router, partial(survey, handles)), config.router.listen)

    async def check_health(self) -> None:
        self._server.check_health()

    async def record_autoscaling_stats(self) -> dict[str, float]:
        return {OPEN_REQUESTS: self._server.open_requests}

    async def __del__(self) -> None:
        if hasattr(self, "_server"):  # Not if starting failed.
            self._router.is_stopping = True
            await self._server.drain()
