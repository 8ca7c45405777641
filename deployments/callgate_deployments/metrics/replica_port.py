"""The port on which a replica serves its own metrics, apart from the API."""

import logging

from prometheus_client import CollectorRegistry, start_http_server

logger = logging.getLogger(__name__)

PORTS_PER_NODE = 64


def serve_metrics(registry: CollectorRegistry, host: str, first_port: int) -> None:
    """Listen on the first free port from `first_port` on, since replicas may share a node."""
    for port in range(first_port, first_port + PORTS_PER_NODE):
        try:
            start_http_server(port, host, registry)
            return
        except OSError:
            continue
    logger.error(
        "This replica serves no metrics, since the %d ports from %d on are taken.",
        PORTS_PER_NODE,
        first_port,
    )
