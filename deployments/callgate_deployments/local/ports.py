"""Choosing and holding ports.

Ray takes many seconds to start listening, and nothing else must take its ports meanwhile.
"""

import random
import socket
from contextlib import suppress

from callgate_router.core.errors import ConfigError

# Above the ports of Ray's workers, and below those that Linux gives to sockets that name none.
_QUIET_PORTS = range(20_000, 32_768)


def free_ports(count: int) -> list[int]:
    ports: list[int] = []
    for port in random.SystemRandom().sample(_QUIET_PORTS, len(_QUIET_PORTS)):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == count:
            return ports
    first, last = _QUIET_PORTS[0], _QUIET_PORTS[-1]
    raise ConfigError(f"fewer than {count} of the ports {first} to {last} are free")


def reserve(host: str, port: int) -> socket.socket:
    """Hold a port for as long as the returned socket is open.

    Only servers that set SO_REUSEPORT can then listen on it, as routers and HAProxy do.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        # It must be free. Otherwise the routers could end up sharing it with its present owner.
        socket.create_server((host, port), family=family).close()
    except (OSError, OverflowError) as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error}") from None
    holder = socket.socket(family)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
    if family == socket.AF_INET6:
        holder.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
    # SO_REUSEADDR lets it bind while old connections linger. Left on, it would let another server
    # take the port.
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    holder.bind((host, port))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, False)
    return holder
