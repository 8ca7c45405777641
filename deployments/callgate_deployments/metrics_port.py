"""Each replica serves its metrics on a port of its own, apart from the API."""

import logging

from prometheus_client import CollectorRegistry, start_http_server
from ray.util import get_node_ip_address

logger = logging.getLogger(__name__)

PORTS = 64


def serve_metrics(registry: CollectorRegistry, first_port: int) -> None:
    """Replicas that share a node take the ports from the first on."""
    for port in range(first_port, first_port + PORTS):
        try:
            start_http_server(port, get_node_ip_address(), registry)
            return
        except OSError:
            continue
    logger.error("This replica serves no metrics, since the %d ports from %d on are taken.", PORTS, first_port)
