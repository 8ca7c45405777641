"""Moves to loopback the ports that Serve opens on every interface and has no setting for."""

from functools import partial
from typing import Any


def bind_to_loopback() -> None:
    """Runs first in each worker process. A replica's gRPC port unpickles what it is sent, so it must not be public."""
    from ray.serve._private import haproxy, replica

    add_port = replica.add_port_to_grpc_server

    def add_loopback_port(server: Any, address: str) -> Any:
        return add_port(server, address.replace("[::]", "127.0.0.1"))

    replica.add_port_to_grpc_server = add_loopback_port
    haproxy.start_metrics_wsgi_server = partial(haproxy.start_metrics_wsgi_server, addr="127.0.0.1")
    for public in ("bind :", "bind *:"):
        haproxy.HAPROXY_CONFIG_TEMPLATE = haproxy.HAPROXY_CONFIG_TEMPLATE.replace(public, "bind 127.0.0.1:")
