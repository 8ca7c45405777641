"""The process that the user starts. It runs the driver as its child, and leaves nothing behind.

There are two processes because either can be killed outright, and then the other cleans up. Also, Ray reads its
settings when it is imported, and a driver in a session of its own is not hit by the terminal's Ctrl-C.
"""

import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from callgate_deployments.local.environment import HAPROXY, private_environment
from callgate_deployments.local.ports import reserve
from callgate_deployments.local.processes import adopt_orphans, end_descendants
from callgate_router.config.schema import Config

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class Launch:
    config: Config
    host: str
    port: int
    proxy: bool = False  # Whether requests go through Serve's HAProxy.
    flags: tuple[str, ...] = ()  # The command's own flags, if the configuration came from flags.


def supervise(launch: Launch) -> int:
    """Serve until a signal or a failure, and return the exit status."""
    with reserve(launch.host, launch.port):
        return _run_driver(launch)


def _run_driver(launch: Launch) -> int:
    # Ray's sockets are in this folder, and a socket's path must be short.
    folder = Path(tempfile.mkdtemp(prefix="callgate-", dir="/tmp"))
    adopt_orphans()
    command = [sys.executable, "-P", "-u", "-m", "callgate_deployments.local.driver", str(folder)]
    environment = (HAPROXY if launch.proxy else {}) | private_environment(folder)
    driver = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True)
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)
    status = 0
    try:
        assert driver.stdin
        pickle.dump(launch, driver.stdin)
        driver.stdin.flush()  # The pipe stays open: its end tells the driver that this process is gone.
        status = abs(driver.wait())
    except KeyboardInterrupt:
        pass
    finally:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        driver.kill()  # First, or it would report the end of every other process as a failure.
        end_descendants()
    if status and (logs := folder / "session_latest" / "logs").exists():
        print(f"The cluster's logs are in {logs}", file=sys.stderr)
    else:
        shutil.rmtree(folder, ignore_errors=True)
    return status
