"""The supervisor's child: it checks the configuration, starts Ray and Serve, and reports progress."""

import json
import logging
import math
import os
import pickle
import shlex
import shutil
import sys
import threading
import time
from http.client import HTTPConnection, HTTPException

import ray
from ray import serve

from callgate_deployments.application import build_application
from callgate_deployments.engines.arguments import UnknownArgument
from callgate_deployments.local.preflight import preflight
from callgate_deployments.local.processes import adopt_orphans, end_descendants
from callgate_deployments.local.supervisor import Launch
from callgate_router.config.schema import Config, Listen
from callgate_router.errors import ConfigError
from callgate_router.tenants.directory import Directory

_PROGRESS_EVERY_S = 5
_WEATHER = {"name": "get_weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}


def main(folder: str) -> int:
    launch: Launch = pickle.load(sys.stdin.buffer)
    adopt_orphans()
    threading.Thread(target=_end_with_supervisor, args=(folder,), daemon=True).start()
    try:
        config = preflight(launch.config)
    except ConfigError as error:
        message = error.in_flags(launch.flags) if launch.flags and isinstance(error, UnknownArgument) else error
        print(f"callgate: {message}", file=sys.stderr)
        return 2
    print(f"Starting Ray, with its logs in {folder}/session_latest/logs")
    _start_ray(config, folder)
    _deploy(config, launch)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(launch.host, launch.host)
    if failure := _wait_until_healthy(config, host, launch.port):
        print(f"callgate: the models did not load.\n{failure}", file=sys.stderr)
        return 1
    print(_invitation(config, f"http://{f'[{host}]' if ':' in host else host}:{launch.port}/v1"))
    while True:
        os.wait()  # Adopted orphans must be collected.


def _end_with_supervisor(folder: str) -> None:
    os.read(sys.stdin.fileno(), 1)
    end_descendants()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _start_ray(config: Config, folder: str) -> None:
    cpu_workers = sum(model.workers * model.replicas.max for model in config.models if not model.gpus_per_worker)
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, (os.cpu_count() or 1) // max(cpu_workers, 1)))
    engine_cpus = sum(model.cpus * model.workers * model.replicas.max for model in config.models)
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    ray.init(
        address="local",
        # Ray's CPUs are only bookkeeping. With too few, replicas would wait for ever on a small machine.
        num_cpus=math.ceil(engine_cpus + config.router.cpus * config.router.replicas.max),
        object_store_memory=256 * 2**20,
        include_dashboard=False,
        logging_level=logging.WARNING,
        runtime_env={
            "env_vars": {"OMP_NUM_THREADS": threads},
            "worker_process_setup_hook": "callgate_deployments.local.worker_setup.adjust_serve",
        },
        _temp_dir=folder,
    )


def _deploy(config: Config, launch: Launch) -> None:
    listen = None if launch.proxy else Listen(host=launch.host, port=launch.port)
    config = config.model_copy(update={"router": config.router.model_copy(update={"listen": listen})})
    serve.start(
        proxy_location="HeadOnly" if launch.proxy else "Disabled",
        http_options={"host": launch.host, "port": launch.port},
        logging_config={"log_level": "WARNING"},
    )
    target = serve.RunTarget(build_application(config), "callgate", route_prefix="/" if launch.proxy else None)
    serve.run_many([target], wait_for_applications_running=False)


def _wait_until_healthy(config: Config, host: str, port: int) -> str | None:
    """Return Serve's reason if the application fails instead."""
    names = ", ".join(f"{model.name} ({model.engine} engine)" for model in config.models)
    started = reported = time.monotonic()
    print(f"Loading {names}")
    while not _healthy(host, port):
        application = serve.status().applications["callgate"]
        if application.status == "DEPLOY_FAILED":
            return "\n".join(filter(None, (deployment.message for deployment in application.deployments.values())))
        if time.monotonic() - reported >= _PROGRESS_EVERY_S:
            reported = time.monotonic()
            print(f"Still loading, {reported - started:.0f} s")
        time.sleep(0.25)
    return None


def _healthy(host: str, port: int) -> bool:
    connection = HTTPConnection(host, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def _invitation(config: Config, url: str) -> str:
    request = {
        "model": config.models[0].name,
        "messages": [{"role": "user", "content": "What is the weather in Paris?"}],
        "tools": [{"type": "function", "function": _WEATHER}],
        "temperature": 0,
    }
    key = ' -H "Authorization: Bearer $API_KEY"' if not Directory(config).tenant("") else ""
    command = (
        f"curl {url}/chat/completions -H 'Content-Type: application/json'{key} -d {shlex.quote(json.dumps(request))}"
    )
    return f"\nCallgate is serving at {url}\nPress Ctrl-C to stop. To try it:\n\n{command}\n"


if __name__ == "__main__":
    status = main(sys.argv[1])
    os._exit(status)  # The supervisor ends Ray's processes faster than Ray's exit handlers would.
