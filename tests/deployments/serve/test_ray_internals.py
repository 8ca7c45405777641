"""The private names of Ray that Callgate uses. These tests fail when an upgrade moves one."""

import inspect
import logging
from functools import cache
from logging.handlers import MemoryHandler
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray
from ray import serve
from ray._private import services
from ray._private.node import Node
from ray.experimental import internal_kv
from ray.scripts.scripts import cli
from ray.serve import context
from ray.serve._private import client, haproxy, logging_utils, long_poll, replica
from ray.serve._private.common import DeploymentID, DeploymentTargetInfo, RunningReplicaInfo
from ray.serve._private.deployment_scheduler import DeploymentScheduler
from ray.serve.request_router import PendingRequest

from callgate_deployments.local.environment import HAPROXY, private_environment
from callgate_deployments.local.worker_setup import adjust_serve
from callgate_deployments.serve import ray_internals

RAY = Path(ray.__file__).parent


@pytest.fixture
def serve_is_restored(monkeypatch):
    monkeypatch.setattr(haproxy, "HAPROXY_CONFIG_TEMPLATE", haproxy.HAPROXY_CONFIG_TEMPLATE)
    monkeypatch.setattr(haproxy, "start_metrics_wsgi_server", haproxy.start_metrics_wsgi_server)
    monkeypatch.setattr(replica, "add_port_to_grpc_server", replica.add_port_to_grpc_server)


@cache
def source_of(*folders):
    files = [file for folder in folders for file in (RAY / folder).rglob("*.py")]
    return "".join(file.read_text() for file in files)


def test_serves_ports_are_moved_to_loopback(serve_is_restored):
    assert "addr" in inspect.signature(haproxy.start_metrics_wsgi_server).parameters
    assert "= start_metrics_wsgi_server(" in inspect.getsource(haproxy)
    assert "from_string(HAPROXY_CONFIG_TEMPLATE)" in inspect.getsource(haproxy)
    assert 'add_port_to_grpc_server(self._server, "[::]:0")' in inspect.getsource(replica)
    adjust_serve()
    assert haproxy.HAPROXY_CONFIG_TEMPLATE.count("bind 127.0.0.1:") == 2
    grpc_server = SimpleNamespace(add_insecure_port=lambda address: address)
    assert replica.add_port_to_grpc_server(grpc_server, "[::]:0") == "127.0.0.1:0"


def test_an_edit_of_haproxys_template_that_does_not_apply_fails(serve_is_restored):
    haproxy.HAPROXY_CONFIG_TEMPLATE = haproxy.HAPROXY_CONFIG_TEMPLATE.replace("bind *:", "bind :")
    with pytest.raises(RuntimeError, match=r"has no 'bind \*:'"):
        adjust_serve()


def test_ray_reads_every_variable_that_callgate_sets(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {})
    variables = private_environment(tmp_path) | HAPROXY
    names = [name for name in variables if name.startswith(("RAY_", "SERVE_")) or "_PORT" in name]
    python = source_of("serve/_private", "_private", "_common", "autoscaler/_private", "dashboard")
    raylet = (RAY / "core/src/ray/raylet/raylet").read_bytes()

    def is_read(name):  # The settings of Ray's core are in lower case.
        return name in python if name.isupper() else name.removeprefix("RAY_").encode() in raylet

    assert len(names) > 20
    assert [name for name in names if not is_read(name)] == []


def test_ray_can_be_given_a_folder():
    assert '"_temp_dir"' in inspect.getsource(ray.init)


def test_gpus_are_counted_as_far_as_they_are_visible(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert ray_internals.visible_gpu_count() == 0


def test_the_heads_table_takes_a_key_and_a_value():
    assert [*inspect.signature(internal_kv._internal_kv_put).parameters][:2] == ["key", "value"]
    assert [*inspect.signature(internal_kv._internal_kv_get).parameters][:1] == ["key"]


def test_the_heads_table_can_be_listed_and_cleared():
    assert "overwrite" in inspect.signature(internal_kv._internal_kv_put).parameters
    assert [*inspect.signature(internal_kv._internal_kv_list).parameters][:1] == ["prefix"]
    assert [*inspect.signature(internal_kv._internal_kv_del).parameters][:1] == ["key"]


def test_a_deployment_takes_a_version_and_need_not_be_waited_for():
    assert ray_internals.with_code_version(serve.deployment(object), "v")._version == "v"
    assert "_blocking" in inspect.signature(serve.delete).parameters
    assert "_check_exists" in inspect.signature(serve.get_deployment_handle).parameters


def test_the_controller_tells_of_configurations_and_replicas():
    topics = {"DEPLOYMENT_CONFIG", "DEPLOYMENT_TARGETS"}
    assert topics <= long_poll.LongPollNamespace.__members__.keys()
    parameters = [*inspect.signature(long_poll.LongPollClient).parameters]
    assert parameters == ["host_actor", "key_listeners", "call_in_event_loop", "client_id"]
    assert "self.is_running = False" in inspect.getsource(long_poll.LongPollClient.stop)
    assert {"is_available", "running_replicas"} <= DeploymentTargetInfo.__annotations__.keys()
    assert {"replica_id", "replica_metadata"} <= RunningReplicaInfo.__annotations__.keys()
    assert "_controller" in client.ServeControllerClient.__init__.__code__.co_names
    assert callable(context._get_global_client)


def test_serve_asks_an_ingress_for_its_application():
    assert hasattr(ray_internals.IngressBuiltAtStart, replica.SERVE_BUILD_ASGI_APP_METHOD)


def test_a_request_router_can_back_off():
    request = PendingRequest(args=[], kwargs={}, metadata=None, future=None)
    assert request.routing_context.should_backoff is False
    ray_internals.back_off_between_tries(request)
    assert request.routing_context.should_backoff is True


def test_serve_logs_through_a_memory_handler(monkeypatch):
    assert "MemoryHandler(" in inspect.getsource(logging_utils.configure_component_logger)
    handler = MemoryHandler(1)
    monkeypatch.setattr(logging.getLogger(logging_utils.SERVE_LOGGER_NAME), "handlers", [handler])
    assert ray_internals.serve_log_handlers() == [handler]


def test_a_raylets_command_line_and_a_replicas_title_are_as_the_drain_expects():
    start_raylet = inspect.getsource(ray._private.services.start_raylet)
    for flag in ("--node_id=", "--gcs-address=", "--static_resource_list="):
        assert flag in start_raylet
    assert Path(ray._private.services.RAYLET_EXECUTABLE).name == ray_internals.RAYLET_PROCESS_NAME
    actor_name = DeploymentID(name="engine", app_name="app").to_replica_actor_class_name()
    assert f"ray::{actor_name}".startswith(ray_internals.REPLICA_PROCESS_TITLE)


def test_rays_command_line_takes_the_drain_command():
    _, _, _, name, *words = ray_internals.drain_node_command("abc", "127.0.0.1:1", seconds=5)
    parsed = cli.commands[name].make_context(name, words).params
    assert (parsed["node_id"], parsed["deadline_remaining_seconds"]) == ("abc", 5)


def test_serves_scheduler_chooses_the_replicas_to_stop_in_one_method():
    parameters = [*inspect.signature(DeploymentScheduler._get_replicas_to_stop).parameters]
    assert parameters[:3] == ["self", "deployment_id", "max_num_to_stop"]
    assert "self._get_replicas_to_stop(" in inspect.getsource(DeploymentScheduler.schedule)


def test_the_processes_that_are_left_out_are_still_started_by_these_methods():
    source = inspect.getsource(Node.start_head_processes)
    assert all(f"self.{method}(" in source for method in ray_internals.UNUSED_RAY_PROCESSES)
    assert "utils.get_dashboard_dependency_error()" in inspect.getsource(services.start_raylet)


def test_a_worker_still_takes_its_hook_from_the_environment():
    source = "".join((RAY / "_private/workers/default_worker.py").read_text().split())
    assert "os.getenv(ray_constants.WORKER_PROCESS_SETUP_HOOK_ENV_VAR)" in source
