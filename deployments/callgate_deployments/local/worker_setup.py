"""Changes to Serve for which it has no setting."""

from functools import partial
from typing import Any

_HAPROXY_EDITS = {
    "bind :": "bind 127.0.0.1:",
    "bind *:": "bind 127.0.0.1:",
    # Once it has spliced a body, HAProxy 2.8 no longer notices that the client has left.
    "option splice-request": "",
    # A connection that never sends its headers has no key, so no tenant's limit would end it.
    "option abortonclose": "option abortonclose\n    timeout http-request 30s",
}


def adjust_serve() -> None:
    """Runs first in each worker process. A replica's gRPC port unpickles what it is sent, so it must not be public."""
    from ray.serve._private import haproxy, replica

    add_port = replica.add_port_to_grpc_server

    def add_loopback_port(server: Any, address: str) -> Any:
        return add_port(server, address.replace("[::]", "127.0.0.1"))

    replica.add_port_to_grpc_server = add_loopback_port
    haproxy.start_metrics_wsgi_server = partial(haproxy.start_metrics_wsgi_server, addr="127.0.0.1")
    for old, new in _HAPROXY_EDITS.items():
        haproxy.HAPROXY_CONFIG_TEMPLATE = haproxy.HAPROXY_CONFIG_TEMPLATE.replace(old, new)
