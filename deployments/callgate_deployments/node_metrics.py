"""One port with the metrics of all engines on a node, since a pod cannot declare ports as its replicas come and go."""

import socket
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, Metric, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector
from ray.util import get_node_ip_address

from callgate_deployments.metrics_port import PORTS


def serve_all_engines(port: int, first_port: int) -> None:
    """Every engine on a node listens on this port, and whichever is asked answers for them all."""
    host, registry = get_node_ip_address(), CollectorRegistry()

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_port = True

    class Quiet(WSGIRequestHandler):
        def log_message(self, format: str, *args: object) -> None:
            pass

    registry.register(_Engines(host, first_port))
    server = make_server(host, port, make_wsgi_app(registry), Server, Quiet)
    threading.Thread(target=server.serve_forever, daemon=True).start()


class _Engines(Collector):
    def __init__(self, host: str, first_port: int) -> None:
        self._host = host
        self._first_port = first_port

    def collect(self) -> Iterator[Metric]:
        merged: dict[str, Metric] = {}
        for slot in range(PORTS):
            for family in text_string_to_metric_families(self._page(self._first_port + slot)):
                if family.name.startswith("callgate_engine_"):
                    own = merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                    own.samples += [each._replace(labels=each.labels | {"slot": str(slot)}) for each in family.samples]
        yield from merged.values()

    def _page(self, port: int) -> str:
        with suppress(OSError, HTTPException), closing(HTTPConnection(self._host, port, timeout=2)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()
        return ""
