"""One replica of the router deployment."""

import gc
from typing import Any

from fastapi import FastAPI
from ray.util import get_node_ip_address

from callgate_deployments.channel import Receiver
from callgate_deployments.metrics_port import serve_metrics
from callgate_deployments.remote_engine import RemoteEngine
from callgate_router.config.schema import Config
from callgate_router.http.app import create_app
from callgate_router.model import Model
from callgate_router.router import Router


class RouterReplica:
    async def __init__(self, config: Config, handles: dict[str, Any]) -> None:  # type: ignore[misc]
        receiver = Receiver(get_node_ip_address())
        engines = {model.name: RemoteEngine(handles[model.name], receiver, model) for model in config.models}
        models = [Model(model) for model in config.models]
        router = Router(config, models, engines)
        self._api = create_app(router)
        serve_metrics(router.books.metrics.registry, config.metrics_port)
        gc.freeze()  # Otherwise each full collection walks the libraries and vocabularies, and stalls every stream.

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._api
