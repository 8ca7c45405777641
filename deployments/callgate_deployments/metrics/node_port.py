"""One port with the metrics of all engine replicas on a node.

A pod must declare its ports in advance, while replicas, each with a port of its own, come and go.
"""

import socket
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, Metric, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from callgate_deployments.metrics.families import labelled, merged
from callgate_deployments.metrics.replica_port import PORTS_PER_NODE

_ENGINE_PREFIXES = ("callgate_engine_", "vllm:")


def serve_all_engines(host: str, port: int, first_replica_port: int) -> None:
    """Listen on `port`. All engines on a node share it, and whichever is asked answers for all."""

    class SharedPortServer(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_port = True

    registry = CollectorRegistry()
    registry.register(_NodeCollector(host, first_replica_port))
    server = make_server(
        host=host,
        port=port,
        app=make_wsgi_app(registry),
        server_class=SharedPortServer,
        handler_class=_SilentHandler,
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()


class _SilentHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


class _NodeCollector(Collector):
    """Scrapes each replica's own port, and tells the replicas apart by the label `slot`."""

    def __init__(self, host: str, first_port: int) -> None:
        self._host = host
        self._first_port = first_port

    def collect(self) -> list[Metric]:
        return merged(
            labelled(family, slot=str(slot))
            for slot in range(PORTS_PER_NODE)
            for family in text_string_to_metric_families(self._scrape(self._first_port + slot))
            if family.name.startswith(_ENGINE_PREFIXES)
        )

    def _scrape(self, port: int) -> str:
        """The page on this port, or nothing if no replica is there."""
        connection = HTTPConnection(self._host, port, timeout=2)
        with suppress(OSError, HTTPException), closing(connection):
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()
        return ""
