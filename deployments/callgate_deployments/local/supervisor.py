"""The process that the user starts. It runs the driver as its child, and leaves nothing behind.

There are two processes for three reasons. Either can be killed outright, and the other then cleans
up. Ray reads its environment when it is imported, so that must be set before the process starts.
And a driver in a session of its own is not hit by the terminal's Ctrl-C.
"""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from callgate_deployments.local.config_file import ConfigFile
from callgate_deployments.local.environment import HAPROXY, private_environment, with_real_home
from callgate_deployments.local.ports import reserve
from callgate_deployments.local.processes import adopt_orphans, end_descendants
from callgate_deployments.local.run_folder import (
    deployed_marker,
    keep_logs_and_remove,
    new_run_folder,
)
from callgate_router.config.database import default_state_dir, sqlite_url
from callgate_router.config.schema import Config

REFUSED = 2  # The exit status for a configuration that cannot be served.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ENDING_S = 20  # How long the driver may take to end the open requests.
# Serve would load a model that does not fit three times before it told the user. It still replaces
# a replica that is lost later.
_ONE_TRY = {"RAY_SERVE_MAX_PER_REPLICA_RETRY_COUNT": "1"}


@dataclass(frozen=True)
class Launch:
    """All that `callgate serve` was asked to do."""

    config: Config
    host: str
    port: int
    proxy: bool = False  # Whether requests go through Serve's HAProxy.
    flags: tuple[str, ...] = ()  # The command's own flags, if the configuration came from flags.
    config_file: ConfigFile | None = None  # The file whose edits are followed.


def with_local_defaults(config: Config, port: int) -> Config:
    """Fill in the keys whose defaults are different under `callgate serve`."""
    state_dir = Path(config.state_dir or default_state_dir(port))
    own_database = None if config.database_url else sqlite_url(state_dir / "callgate.db")
    return config.model_copy(
        update={
            "state_dir": str(state_dir),
            "database": config.database or own_database,
            "log_requests": config.log_requests is not False,
        }
    )


def supervise(launch: Launch) -> int:
    """Serve until a signal or a failure, and return the exit status."""
    with reserve(launch.host, launch.port):
        return _run_driver(launch)


def _run_driver(launch: Launch) -> int:
    folder = new_run_folder()
    # The driver has another home folder, so what depends on the home folder is settled here.
    config = with_real_home(launch.config)
    adopt_orphans()
    edits_for_driver, edits = Pipe(duplex=False)
    command = [sys.executable, "-P", "-u", "-m", "callgate_deployments.local.driver"]
    driver = subprocess.Popen(
        [*command, str(folder), str(edits_for_driver.fileno())],
        stdin=subprocess.PIPE,
        pass_fds=[edits_for_driver.fileno()],
        env=_ONE_TRY | (HAPROXY if launch.proxy else {}) | private_environment(folder),
        start_new_session=True,
    )
    threading.Thread(target=_send_edits, args=(launch, edits), daemon=True).start()
    _on_stop_signals(signal.default_int_handler)
    status = 0
    try:
        assert driver.stdin
        for_driver = replace(launch, config=config, config_file=None)
        pickle.dump(for_driver, driver.stdin)
        driver.stdin.flush()  # It stays open. Its end tells the driver that this process is gone.
        status = driver.wait()
    except KeyboardInterrupt:
        if deployed_marker(folder).exists():
            _drain(driver, config.drain_timeout_s)
    finally:
        _on_stop_signals(signal.SIG_IGN)
        driver.kill()  # First, or it would report the end of every other process as a failure.
        end_descendants()
    if status == REFUSED:  # The driver has printed the cause, and Ray's logs add nothing.
        shutil.rmtree(folder, ignore_errors=True)
    elif logs := keep_logs_and_remove(folder, config.state_folder):
        with suppress(OSError):  # After a hang-up there is no terminal.
            print(f"The cluster's logs are in {logs}", file=sys.stderr)
    return abs(status)


def _send_edits(launch: Launch, edits: Connection) -> None:
    if launch.config_file:
        for edit in launch.config_file.edits(launch.config):
            edits.send(with_real_home(edit) if isinstance(edit, Config) else edit)


def _drain(driver: subprocess.Popen[bytes], timeout_s: float) -> None:
    """Have the driver drain the routers. A second signal has it end their requests at once."""
    for wait_s in (timeout_s + _ENDING_S, _ENDING_S):
        with suppress(KeyboardInterrupt, subprocess.TimeoutExpired, BrokenPipeError):
            assert driver.stdin
            os.write(driver.stdin.fileno(), b".")
            driver.wait(wait_s)
            return


def _on_stop_signals(handler: Any) -> None:
    """Handle each of them, except a hang-up that nohup has set aside."""
    for number in _STOP_SIGNALS:
        is_under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
        if not is_under_nohup:
            signal.signal(number, handler)
