"""Ray takes many seconds to listen. These choose and hold ports so that nothing else takes them meanwhile."""

import random
import socket
from contextlib import suppress

from callgate_router.errors import ConfigError

# Above those of Ray's workers, and below those that Linux gives to any socket that names no port.
_QUIET = range(20_000, 32_768)


def free_ports(count: int) -> list[int]:
    ports: list[int] = []
    for port in random.SystemRandom().sample(_QUIET, len(_QUIET)):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise ConfigError(f"fewer than {count} of the ports {_QUIET[0]} to {_QUIET[-1]} are free")


def reserve(host: str, port: int) -> socket.socket:
    """While the socket is open, only servers that share ports can listen on this one, as routers and HAProxy do."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()  # Or they would share it with its present owner.
    except (OSError, OverflowError) as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error}") from None
    holder = socket.socket(family)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)  # Old connections may linger.
    if family == socket.AF_INET6:
        holder.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
    holder.bind((host, port))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, False)  # Or another server could take it.
    return holder
