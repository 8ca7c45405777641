"""Draining a node before its pod ends.

Serve is told to move the node's replicas away. It stops each one once its replacement runs, or
when only `drain_timeout_s` of the time is left, and the replica then finishes its streams.
"""

import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from callgate_deployments.serve import ray_internals
from callgate_deployments.serve.ray_internals import RayNode

_MARGIN_S = 30  # For Serve to notice that the deadline has passed.
_WAIT_WITHOUT_HEAD_S = 60  # When the whole cluster is deleted, nobody will stop the replicas.


def drain_nodes_under(root_pid: int, seconds: float) -> None:
    """Drain each Ray node that the process `root_pid` has started, within about `seconds`."""
    for process in psutil.Process(root_pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name() == ray_internals.RAYLET_PROCESS_NAME:
                _drain(process, seconds)


def _drain(raylet: psutil.Process, seconds: float) -> None:
    node = ray_internals.node_of_raylet(raylet.cmdline())
    # Serve knows a replica only by the node of its first worker. If this node has another of its
    # workers, that first node must be drained too.
    other_nodes = set()
    if node.has_gpus and _is_listening(node.head_address):
        other_nodes = _first_nodes_of_replicas_on(node) - {node.id}
    for node_id in (node.id, *other_nodes):
        command = ray_internals.drain_node_command(node_id, node.head_address, seconds)
        subprocess.run(command, check=True)

    # A node with only workers has no replica's process to watch. But a draining raylet ends by
    # itself once nothing is reserved on its node.
    is_in_use = _is_running if other_nodes else _has_replicas
    deadline = time.monotonic() + seconds + _MARGIN_S
    head_seen_at = time.monotonic()
    while is_in_use(raylet):
        if time.monotonic() >= min(deadline, head_seen_at + _WAIT_WITHOUT_HEAD_S):
            return
        time.sleep(1)
        if _is_listening(node.head_address):
            head_seen_at = time.monotonic()


def _first_nodes_of_replicas_on(node: RayNode) -> set[str]:
    """The node of the first worker of each replica that has any worker on this node."""
    import ray  # It takes a second, which a router's pod can do without.

    try:
        with ray.init(address=node.head_address, log_to_driver=False, logging_level="ERROR"):
            groups = ray.util.placement_group_table().values()
    except Exception as error:  # This node must be drained all the same.
        print(f"Cannot find the replicas that span nodes: {error}", file=sys.stderr)
        return set()
    placements = [group["bundles_to_node_id"] for group in groups if group["state"] == "CREATED"]
    return {by_bundle[0] for by_bundle in placements if node.id in by_bundle.values()}


def _is_listening(address: str) -> bool:
    host, _, port = address.rpartition(":")
    with suppress(OSError), socket.create_connection((host.strip("[]"), int(port)), timeout=2):
        return True
    return False


def _is_running(raylet: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return raylet.status() != psutil.STATUS_ZOMBIE
    return False


def _has_replicas(raylet: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return any(map(_is_replica, raylet.children(recursive=True)))
    return False


def _is_replica(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return "".join(process.cmdline()).startswith(ray_internals.REPLICA_PROCESS_TITLE)
    return False
