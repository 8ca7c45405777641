"""One replica of the router deployment: behind Serve's proxy, or on a port of its own."""

import asyncio
import sys
from functools import partial

from fastapi import FastAPI
from ray import serve
from ray.util import get_node_ip_address

from callgate_deployments.channel.router_end import RouterSocket
from callgate_deployments.metrics.replica_port import serve_metrics
from callgate_deployments.serve.access_snapshot import ClusterAccessSnapshot
from callgate_deployments.serve.autoscaling import OPEN_REQUESTS
from callgate_deployments.serve.catalog_follower import CatalogFollower
from callgate_deployments.serve.cluster_status import cluster_status
from callgate_deployments.serve.garbage import collect_rarely
from callgate_deployments.serve.ray_internals import IngressBuiltAtStart
from callgate_deployments.serve.vllm_metrics_page import VllmMetricsPage
from callgate_router.accounting.logs import log_as_json, log_to_console
from callgate_router.config.schema import ClusterConfig
from callgate_router.http.app import create_app
from callgate_router.http.server import HttpServer
from callgate_router.models.tokenizers.without_torch import hide_torch_from_transformers
from callgate_router.service.router import Router

_ENDING_MARGIN_S = 5  # Streams are ended this long before Serve would kill their router.
_GIL_TURN_S = 0.001  # Python's default is 0.005.


class _RouterReplica:
    """What both kinds of router have in common.

    Each is given a handle to the catalog's deployment, only so that Serve deploys that too.
    """

    _router: Router

    async def wind_down(self, at_once: bool) -> int:
        """Take no more requests, and return how many are still open. `callgate serve` calls it."""
        self._router.is_stopping = True
        self._router.open_requests.refuses_more = True
        if at_once:
            await self._router.open_requests.end_all()
        open_count = self._router.open_requests.count
        if at_once or not open_count:  # This process is about to be killed.
            await self._router.accounting.flush()
        return open_count


class ProxiedRouter(_RouterReplica, IngressBuiltAtStart):
    """A router that gets its requests from Serve's proxy."""

    async def __init__(  # type: ignore[misc]
        self, config: ClusterConfig, _catalog: object, has_engines: bool
    ) -> None:
        self._router, self.asgi_app = await _start_router(config, has_engines)


class ListeningRouter(_RouterReplica):
    """A router with an HTTP server of its own.

    Serve does not see its requests. So the router reports their number for autoscaling, and
    drains them itself when it is stopped.
    """

    async def __init__(  # type: ignore[misc]
        self, config: ClusterConfig, _catalog: object, has_engines: bool
    ) -> None:
        assert config.router.listen
        self._router, app = await _start_router(config, has_engines)
        self._server = HttpServer(app, config.router.listen, config.router.tls)

    async def check_health(self) -> None:
        self._server.check_health()

    async def record_autoscaling_stats(self) -> dict[str, float]:
        return {OPEN_REQUESTS: self._server.open_requests}

    async def __del__(self) -> None:
        if not hasattr(self, "_server"):  # It has none if starting failed.
            return
        self._router.is_stopping = True
        timeout_s = self._router.config.drain_timeout_s
        draining = asyncio.create_task(self._server.drain())
        await asyncio.wait([draining], timeout=max(timeout_s - _ENDING_MARGIN_S, timeout_s / 2))
        await self._router.open_requests.end_all()
        await self._router.accounting.flush()


async def _start_router(config: ClusterConfig, has_engines: bool) -> tuple[Router, FastAPI]:
    if config.json_log:
        log_as_json(config.json_log)
    else:
        log_to_console()
    hide_torch_from_transformers()
    host = get_node_ip_address()
    application = serve.get_replica_context().app_name
    follower = CatalogFollower(application, has_engines, RouterSocket(host))
    await follower.load_first_catalog()
    router = Router(
        config=config.model_copy(update=dict(follower.config.access or ())),
        catalog=follower.catalog,
        access_snapshot=ClusterAccessSnapshot(config),
    )
    follower.follow(lambda: router.change_catalog(follower.catalog, follower.config.access))
    serve_metrics(router.accounting.metrics.registry, host, config.metrics_port)
    vllm_page = VllmMetricsPage(lambda: follower.engines)
    app = create_app(router, partial(cluster_status, follower), vllm_page.text)
    collect_rarely()
    # The event loop waits this long for the GIL after each system call, if a thread is busy.
    sys.setswitchinterval(_GIL_TURN_S)
    return router, app
