"""Every name of Ray that Callgate needs and that is not part of Ray's stable API.

Any release may move these. `test_ray_internals.py` then fails, and only this file has to change.
That test also covers the environment variables in `settings` and `local.environment`.

Ray takes a second to import, so each function imports what it needs itself.
"""

import asyncio
import logging
import os
import sys
from collections.abc import Callable, Mapping
from functools import partial, partialmethod
from logging.handlers import MemoryHandler
from typing import Any, NamedTuple

from callgate_deployments.serve.names import DeploymentAddress

UNUSED_RAY_PROCESSES = ("start_monitor", "start_api_server")  # The methods that start them.


def start_private_ray(folder: str, worker_hook: str, **options: Any) -> None:
    """Start a Ray that keeps its sockets and logs in this folder, and has nothing that is not used.

    Each worker first calls the function that `worker_hook` names. Ray's own way to ask for that is
    a runtime environment, with which it would not use the workers that it has started ahead.
    """
    import ray
    from ray._private import utils
    from ray._private.node import Node
    from ray._private.ray_constants import WORKER_PROCESS_SETUP_HOOK_ENV_VAR

    os.environ[WORKER_PROCESS_SETUP_HOOK_ENV_VAR] = worker_hook
    # The autoscaler's monitor, and the dashboard's server, which runs even with no dashboard.
    for method in UNUSED_RAY_PROCESSES:
        setattr(Node, method, lambda *_, **__: None)
    # The node's agent then runs as in a minimal install, and collects none of Ray's own metrics.
    utils.get_dashboard_dependency_error = lambda: ImportError("Callgate does not use them.")
    ray.init(address="local", include_dashboard=False, _temp_dir=folder, **options)


def visible_gpu_count() -> int:
    """How many GPUs Ray would find on this machine."""
    from ray._private.accelerators import get_accelerator_manager_for_resource

    accelerator = get_accelerator_manager_for_resource("GPU")
    count: int = accelerator.get_current_node_num_accelerators()
    visible = accelerator.get_current_process_visible_accelerator_ids()
    return count if visible is None else min(count, len(visible))


def cluster_kv_get(key: str) -> bytes | None:
    """Read from the key-value table of the cluster's head."""
    from ray.experimental.internal_kv import _internal_kv_get

    value: bytes | None = _internal_kv_get(key)
    return value


def cluster_kv_put(key: str, value: bytes, overwrite: bool = True) -> None:
    """Write to the key-value table of the cluster's head. This blocks while the head is down."""
    from ray.experimental.internal_kv import _internal_kv_put

    _internal_kv_put(key, value, overwrite=overwrite)


def cluster_kv_keys(prefix: str) -> list[str]:
    from ray.experimental.internal_kv import _internal_kv_list

    return [key.decode() for key in _internal_kv_list(prefix)]


def cluster_kv_delete(key: str) -> None:
    from ray.experimental.internal_kv import _internal_kv_del

    _internal_kv_del(key)


def with_code_version(deployment: Any, version: str) -> Any:
    """The deployment with a version, so that `serve.run` restarts its replicas only for another."""
    return deployment.options(version=version, _internal=True)


def delete_without_waiting(application: str) -> None:
    """Have Serve drain and remove an application."""
    from ray import serve

    serve.delete(application, _blocking=False)


def handle_to(address: DeploymentAddress) -> Any:
    """A handle to a deployment that need not exist yet."""
    from ray import serve

    return serve.get_deployment_handle(address.name, address.application, _check_exists=False)


def follow_user_config(address: DeploymentAddress, listener: Callable[[object], None]) -> None:
    """Give the listener a deployment's `user_config`, now and whenever it may have changed."""
    _follow("DEPLOYMENT_CONFIG", address, lambda config: listener(config.user_config))


def follow_replicas(
    address: DeploymentAddress, listener: Callable[[dict[str, dict[str, Any]], bool], None]
) -> Callable[[], None]:
    """Tell the listener of a deployment's replicas, until the function that this returns is called.

    It gets the metadata of those that run, by their names, and whether any may still start.
    """

    def tell(targets: Any) -> None:
        replicas = targets.running_replicas
        metadata = {replica.replica_id.unique_id: replica.replica_metadata for replica in replicas}
        listener(metadata, targets.is_available)

    return _follow("DEPLOYMENT_TARGETS", address, tell)


def _follow(
    topic: str, address: DeploymentAddress, listener: Callable[[Any], None]
) -> Callable[[], None]:
    """Subscribe to Serve's controller, as its own handles do."""
    from ray.serve._private.common import DeploymentID
    from ray.serve._private.long_poll import LongPollClient, LongPollNamespace
    from ray.serve.context import _get_global_client

    loop = asyncio.get_running_loop()

    def tell_unless_stopped(update: Any) -> None:
        if client.is_running:
            listener(update)

    key = (LongPollNamespace[topic], DeploymentID(address.name, address.application))
    client = LongPollClient(
        host_actor=_get_global_client()._controller,
        # A listener that raised within the client would end the subscription.
        key_listeners={key: lambda update: loop.call_soon(tell_unless_stopped, update)},
        call_in_event_loop=loop,
        client_id=f"callgate:{address.name}",
    )
    stop: Callable[[], None] = client.stop
    return stop


_worth_of_replicas: dict[Any, Mapping[Any, float]] = {}  # By Serve's ids of both.


def stop_lowest_first(deployment_id: Any, worth_by_replica: Mapping[Any, float]) -> None:
    """Have Serve scale this deployment down by its replicas of the least worth.

    Serve has no setting for that. This works only in its controller, where policies run.
    """
    from ray.serve._private.deployment_scheduler import DeploymentScheduler as Scheduler

    if not _worth_of_replicas:
        Scheduler._get_replicas_to_stop = partialmethod(_lowest, Scheduler._get_replicas_to_stop)
    _worth_of_replicas[deployment_id] = worth_by_replica


def _lowest(
    scheduler: Any, choose: Any, deployment_id: Any, max_num_to_stop: int, *more: Any, **named: Any
) -> Any:
    """One that is still starting has no worth, and goes first. Among equals, Serve chooses."""
    serves_choice = choose(scheduler, deployment_id, max_num_to_stop, *more, **named)
    worth = _worth_of_replicas.get(deployment_id)
    if not worth:
        return serves_choice
    every_replica = choose(scheduler, deployment_id, sys.maxsize, *more, **named)
    ranked = sorted(every_replica, key=lambda id: (worth.get(id, -1), id not in serves_choice))
    return set(ranked[:max_num_to_stop])


class IngressBuiltAtStart:
    """The base of a Serve ingress whose ASGI application exists only once a replica has started."""

    asgi_app: Any

    def __serve_build_asgi_app__(self) -> Any:
        return self.asgi_app


def back_off_between_tries(pending_request: Any) -> None:
    """Have Serve pause before it routes this call again. Otherwise it would spin."""
    pending_request.routing_context.should_backoff = True


def serve_log_handlers() -> list[MemoryHandler]:
    """The buffering handlers through which Serve writes a replica's log."""
    handlers = logging.getLogger("ray.serve").handlers
    return [handler for handler in handlers if isinstance(handler, MemoryHandler)]


def bind_replica_grpc_to_loopback() -> None:
    from ray.serve._private import replica

    add_port = replica.add_port_to_grpc_server

    def add_loopback_port(server: Any, address: str) -> Any:
        return add_port(server, _replace_or_fail(address, "[::]", "127.0.0.1"))

    replica.add_port_to_grpc_server = add_loopback_port


def bind_haproxy_metrics_to_loopback() -> None:
    from ray.serve._private import haproxy

    start_server = haproxy.start_metrics_wsgi_server
    haproxy.start_metrics_wsgi_server = partial(start_server, addr="127.0.0.1")


def edit_haproxy_template(old: str, new: str) -> None:
    """Replace text in the template of HAProxy's configuration."""
    from ray.serve._private import haproxy

    haproxy.HAPROXY_CONFIG_TEMPLATE = _replace_or_fail(haproxy.HAPROXY_CONFIG_TEMPLATE, old, new)


def _replace_or_fail(text: str, old: str, new: str) -> str:
    if old not in text:
        raise RuntimeError(
            f"This version of Ray Serve has no {old!r} where Callgate must replace it. "
            "Install the version of Ray that Callgate requires."
        )
    return text.replace(old, new)


RAYLET_PROCESS_NAME = "raylet"
REPLICA_PROCESS_TITLE = "ray::ServeReplica"


class RayNode(NamedTuple):
    """A node of the cluster, as its raylet was started."""

    id: str
    head_address: str
    has_gpus: bool


def node_of_raylet(command_line: list[str]) -> RayNode:
    flags = {name: value for name, _, value in (word.partition("=") for word in command_line)}
    return RayNode(
        id=flags["--node_id"],
        head_address=flags["--gcs-address"],
        has_gpus="GPU" in flags["--static_resource_list"].split(","),
    )


def drain_node_command(node_id: str, head_address: str, seconds: float) -> list[str]:
    """The hidden command with which Ray's autoscaler announces that a node will end."""
    return [
        *(sys.executable, "-m", "ray.scripts.scripts", "drain-node"),
        *("--address", head_address),
        *("--node-id", node_id),
        *("--deadline-remaining-seconds", str(max(1, int(seconds)))),
        *("--reason", "DRAIN_NODE_REASON_PREEMPTION"),
        *("--reason-message", "stopping"),
    ]
