"""The driver of a private cluster, which runs as the supervisor's child.

Starting Ray is mostly waiting for its processes. So this module imports little and starts Ray at
once, while a thread imports `serving` and checks the models.
"""

import logging
import os
import pickle
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

import ray  # noqa: F401  # Its modules import each other, so two threads must not both begin.

from callgate_deployments.local.console import open_console_pipes
from callgate_deployments.local.machine import with_engines
from callgate_deployments.local.processes import adopt_orphans, starting_processes
from callgate_deployments.local.supervisor import Launch
from callgate_deployments.local.worker_setup import set_up_worker
from callgate_deployments.serve.garbage import raise_collection_threshold
from callgate_deployments.serve.ray_internals import start_private_ray
from callgate_router.config.schema import Config

if TYPE_CHECKING:
    from callgate_deployments.local.deployer import Deployer

_OBJECT_STORE_BYTES = 256 * 2**20  # Callgate puts next to nothing there.
# Starting Ray makes many short calls, and each waits this long for the thread.
_GIL_TURN_S = 0.0005


def main(folder: Path, edits: Connection) -> int:
    """Serve the `Launch` that is pickled on standard input. It returns only if starting fails."""
    launch: Launch = pickle.load(sys.stdin.buffer)
    adopt_orphans()
    open_console_pipes(folder)
    raise_collection_threshold()
    sys.setswitchinterval(_GIL_TURN_S)
    preparing = ThreadPoolExecutor(1).submit(_prepare, launch, folder)
    _start_ray(launch.config, folder)
    from callgate_deployments.local.serving import serve_models  # It waits for the thread's import.

    return serve_models(launch, folder, preparing, edits)


def _prepare(launch: Launch, folder: Path) -> "Deployer":
    from callgate_deployments.local.serving import prepare

    return prepare(launch, folder)


def _start_ray(config: Config, folder: Path) -> None:
    # Ray starts a worker ahead for each CPU that it is given. One more is for Serve's controller.
    workers = 1 + config.router.replicas.min + sum(model.min_replicas for model in config.models)
    with starting_processes:
        os.environ["OMP_NUM_THREADS"] = _threads_per_worker(config)
        start_private_ray(
            str(folder),
            worker_hook=f"{set_up_worker.__module__}.{set_up_worker.__name__}",
            num_cpus=min(workers, 1 + (os.cpu_count() or 1)),
            object_store_memory=_OBJECT_STORE_BYTES,
            logging_level=logging.WARNING,
        )


def _threads_per_worker(config: Config) -> str:
    """An equal share of the machine's cores for each worker that runs a model on the CPU."""
    models = with_engines(config).models
    cpu_models = [model for model in models if not model.gpus_per_worker]
    cpu_workers = sum(model.workers * model.max_replicas for model in cpu_models)
    share = max(1, (os.cpu_count() or 1) // max(cpu_workers, 1))
    return os.environ.get("OMP_NUM_THREADS") or str(share)


if __name__ == "__main__":
    try:
        status = main(Path(sys.argv[1]), Connection(int(sys.argv[2]), writable=False))
    except Exception:
        traceback.print_exc()
        status = 1
    os._exit(status)  # The supervisor ends Ray's processes faster than Ray's exit handlers would.
