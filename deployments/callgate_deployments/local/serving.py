"""What the driver does beside starting Ray: it checks and deploys models, and applies edits."""

import asyncio
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from ray import serve

from callgate_deployments.engines.arguments import UnknownArgument
from callgate_deployments.local.applications import Applications
from callgate_deployments.local.console import console_log
from callgate_deployments.local.deployer import Deployer
from callgate_deployments.local.preflight import check_settings, prepare_database
from callgate_deployments.local.processes import end_descendants
from callgate_deployments.local.run_folder import deployed_marker, keep_logs_and_remove, ray_logs
from callgate_deployments.local.start_up import ready_message, wait_until_healthy
from callgate_deployments.local.stopping import drain, supervisor_is_gone, wait_for_stop_request
from callgate_deployments.local.supervisor import REFUSED, Launch
from callgate_deployments.local.worker_setup import adjust_serve
from callgate_deployments.serve.names import ROUTERS_APPLICATION
from callgate_router.accounting.logs import log_as_json
from callgate_router.config.router import Listen
from callgate_router.core.background import RESTART_AFTER_S, keep_running
from callgate_router.core.errors import ConfigError

_STEP_EVERY_S = 0.25
_console = console_log()


def prepare(launch: Launch, folder: Path) -> Deployer:
    """Start watching the supervisor, then check the configuration and the models, without Ray."""
    _in_background(partial(_stop_with_supervisor, folder, launch))
    with _exit_if_refused(launch):
        check_settings(launch.config)
        log_as_json(launch.config.json_log)
        prepare_database(launch.config)
        deployer = Deployer(launch.config, _console)
    print(f"Ray's logs are in {ray_logs(folder)}")
    return deployer


def serve_models(
    launch: Launch, folder: Path, preparing: Future[Deployer], edits: Connection
) -> int:
    """Serve on a Ray that has started. It returns only if starting fails."""
    applications = _start_serve(launch)
    applications.start_routers()
    deployer = preparing.result()
    deployer.step(applications)
    deployed_marker(folder).touch()
    _in_background(lambda: asyncio.run(keep_running("shows edits", deployer.tenants.watch_file)))
    step = partial(_step, deployer, applications, edits)
    if failure := wait_until_healthy(launch, deployer, step):
        print(f"callgate: {failure}", file=sys.stderr)
        return 1
    print(ready_message(launch, deployer))
    _in_background(partial(_repeat, step))
    while True:
        os.wait()  # Collect the adopted orphans as they end.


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


def _repeat(step: Callable[[], None]) -> None:
    while True:
        try:
            step()
        except EOFError:  # The supervisor is gone, and this process is about to end.
            return
        except Exception:
            _console.exception("An edit could not be applied, and is tried again.")
            time.sleep(RESTART_AFTER_S)


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def _stop_with_supervisor(folder: Path, launch: Launch) -> None:
    """Drain and exit when the supervisor asks. If it was killed, also clean up in its place."""
    if wait_for_stop_request():
        drain(ROUTERS_APPLICATION, launch.config.drain_timeout_s)
    if supervisor_is_gone():
        end_descendants()
        keep_logs_and_remove(folder, launch.config.state_folder)
    os._exit(0)


def _start_serve(launch: Launch) -> Applications:
    adjust_serve()  # If it does not fit this Ray, it fails here, and not unseen in a worker.
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    serve.start(
        proxy_location="HeadOnly" if launch.proxy else "Disabled",
        http_options={"host": launch.host, "port": launch.port},
        logging_config={"log_level": "WARNING"},
    )
    listen = None if launch.proxy else Listen(host=launch.host, port=launch.port)
    return Applications(launch.config.cluster, listen)
