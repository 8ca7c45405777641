"""The driver of a private cluster, which runs as the supervisor's child.

It checks the models while it starts Ray and Serve, and then applies the edits that the supervisor
sends.
"""

import asyncio
import logging
import os
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from ray import serve

from callgate_deployments.engines.arguments import UnknownArgument
from callgate_deployments.local.applications import Applications
from callgate_deployments.local.console import open_console_pipes
from callgate_deployments.local.deployer import Deployer
from callgate_deployments.local.preflight import (
    check_settings,
    prepare_database,
    starting_processes,
    with_engines,
)
from callgate_deployments.local.processes import adopt_orphans, end_descendants
from callgate_deployments.local.run_folder import deployed_marker, keep_logs_and_remove, ray_logs
from callgate_deployments.local.start_up import ready_message, wait_until_healthy
from callgate_deployments.local.stopping import drain, supervisor_is_gone, wait_for_stop_request
from callgate_deployments.local.supervisor import REFUSED, Launch
from callgate_deployments.local.worker_setup import adjust_serve
from callgate_deployments.serve.names import ROUTERS_APPLICATION
from callgate_deployments.serve.ray_internals import start_private_ray
from callgate_router.accounting.logs import log_as_json
from callgate_router.config.router import Listen
from callgate_router.config.schema import Config
from callgate_router.core.background import RESTART_AFTER_S, keep_running
from callgate_router.core.errors import ConfigError

_STEP_EVERY_S = 0.25
_OBJECT_STORE_BYTES = 256 * 2**20  # Callgate puts next to nothing there.


def main(folder: Path, edits: Connection) -> int:
    """Serve the `Launch` that is pickled on standard input. It returns only if starting fails."""
    launch: Launch = pickle.load(sys.stdin.buffer)
    config = launch.config
    console = _console_log()
    adopt_orphans()
    _in_background(partial(_stop_with_supervisor, folder, launch))
    with _exit_if_refused(launch):
        check_settings(config)
        log_as_json(config.json_log)
    preparing = ThreadPoolExecutor(1).submit(_prepare, launch, folder, console)
    open_console_pipes(folder)
    _start_ray(with_engines(config), folder)
    applications = _start_serve(launch)
    deployer = preparing.result()
    deployer.step(applications)
    deployed_marker(folder).touch()
    _in_background(lambda: asyncio.run(keep_running("shows edits", deployer.tenants.watch_file)))
    step = partial(_step, deployer, applications, edits)
    if failure := wait_until_healthy(launch, deployer, step):
        print(f"callgate: {failure}", file=sys.stderr)
        return 1
    print(ready_message(launch, deployer))
    _in_background(partial(_repeat, step, console))
    while True:
        os.wait()  # Collect the adopted orphans as they end.


def _prepare(launch: Launch, folder: Path, console: logging.Logger) -> Deployer:
    with _exit_if_refused(launch):
        prepare_database(launch.config)
        deployer = Deployer(launch.config, console)
    print(f"Starting Ray, with its logs in {ray_logs(folder)}")
    return deployer


@contextmanager
def _exit_if_refused(launch: Launch) -> Iterator[None]:
    """End the process at once, from any thread, with no wait for a Ray that is still starting."""
    try:
        yield
    except ConfigError as error:
        message = str(error)
        if launch.flags and isinstance(error, UnknownArgument):
            message = error.in_flags(launch.flags)
        print(f"callgate: {message}", file=sys.stderr)
        os._exit(REFUSED)


def _step(deployer: Deployer, applications: Applications, edits: Connection) -> None:
    if edits.poll(_STEP_EVERY_S):
        deployer.accept(edits.recv())
    deployer.step(applications)


def _repeat(step: Callable[[], None], console: logging.Logger) -> None:
    while True:
        try:
            step()
        except EOFError:  # The supervisor is gone, and this process is about to end.
            return
        except Exception:
            console.exception("An edit could not be applied, and is tried again.")
            time.sleep(RESTART_AFTER_S)


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def _console_log() -> logging.Logger:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("callgate: %(message)s"))
    log = logging.Logger("console")
    log.addHandler(handler)
    return log


def _stop_with_supervisor(folder: Path, launch: Launch) -> None:
    """Drain and exit when the supervisor asks. If it was killed, also clean up in its place."""
    if wait_for_stop_request():
        drain(ROUTERS_APPLICATION, launch.config.drain_timeout_s)
    if supervisor_is_gone():
        end_descendants()
        keep_logs_and_remove(folder, launch.config.state_folder)
    os._exit(0)


def _start_ray(config: Config, folder: Path) -> None:
    adjust_serve()  # If it does not fit this Ray, it fails here, and not unseen in a worker.
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    # Ray starts a worker ahead for each CPU that it is given. One more is for Serve's controller.
    workers = 1 + config.router.replicas.min + sum(model.min_replicas for model in config.models)
    with starting_processes:
        os.environ["OMP_NUM_THREADS"] = _threads_per_worker(config)
        start_private_ray(
            str(folder),
            worker_hook=f"{adjust_serve.__module__}.{adjust_serve.__name__}",
            num_cpus=min(workers, 1 + (os.cpu_count() or 1)),
            object_store_memory=_OBJECT_STORE_BYTES,
            logging_level=logging.WARNING,
        )


def _threads_per_worker(config: Config) -> str:
    """An equal share of the machine's cores for each worker that runs a model on the CPU."""
    cpu_models = [model for model in config.models if not model.gpus_per_worker]
    cpu_workers = sum(model.workers * model.max_replicas for model in cpu_models)
    share = max(1, (os.cpu_count() or 1) // max(cpu_workers, 1))
    return os.environ.get("OMP_NUM_THREADS") or str(share)


def _start_serve(launch: Launch) -> Applications:
    serve.start(
        proxy_location="HeadOnly" if launch.proxy else "Disabled",
        http_options={"host": launch.host, "port": launch.port},
        logging_config={"log_level": "WARNING"},
    )
    listen = None if launch.proxy else Listen(host=launch.host, port=launch.port)
    return Applications(launch.config.cluster, listen)


if __name__ == "__main__":
    try:
        status = main(Path(sys.argv[1]), Connection(int(sys.argv[2]), writable=False))
    except Exception:
        traceback.print_exc()
        status = 1
    os._exit(status)  # The supervisor ends Ray's processes faster than Ray's exit handlers would.
