import socket
from pathlib import Path

import pytest

from callgate_deployments.local.ports import free_ports, reserve
from callgate_router.core.errors import ConfigError


def test_a_free_port_is_none_that_the_kernel_may_give_to_another_socket():
    lowest, highest = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    if lowest < 32_768:
        pytest.xfail("This machine hands out more ports than Linux does by default.")
    ports = free_ports(50)
    assert len(set(ports)) == 50
    assert not [port for port in ports if lowest <= port <= highest]


def test_a_reserved_port_is_kept_for_routers():
    address = ("127.0.0.1", *free_ports(1))
    with reserve(*address):
        with pytest.raises(ConfigError, match="already in use"):
            reserve(*address)
        with socket.create_server(address, reuse_port=True) as router:
            for _ in range(20):  # The reservation gets none of the connections.
                with socket.create_connection(address, 5):
                    router.accept()[0].close()
    reserve(*address).close()  # Although those connections linger.
