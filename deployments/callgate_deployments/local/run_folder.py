"""The temporary folder of one run of `callgate serve`, and the logs that are kept from it."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

_KEPT_RUNS = 10
_RUN_NAME = "%Y-%m-%dT%H-%M-%S"
_ANY_RUN_NAME = "????-??-??T??-??-??"


def new_run_folder() -> Path:
    # Ray's sockets are in this folder, and a socket's path must be short.
    return Path(tempfile.mkdtemp(prefix="callgate-", dir="/tmp"))


def ray_logs(folder: Path) -> Path:
    return folder / "session_latest" / "logs"


def deployed_marker(folder: Path) -> Path:
    """The file by which the driver tells the supervisor that there may be requests to drain."""
    return folder / "deployed"


def keep_logs_and_remove(folder: Path, state_dir: Path) -> Path | None:
    """Move the run's logs to `state_dir`, and remove the rest. Return where the logs are, if any.

    Only the latest runs' logs are kept.
    """
    kept = None
    if ray_logs(folder).exists():
        kept = state_dir / "logs" / time.strftime(_RUN_NAME, time.gmtime())
        try:
            kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            shutil.move(ray_logs(folder), kept)
        except OSError as error:
            print(f"callgate: cannot move the logs to {kept}: {error}", file=sys.stderr)
            return ray_logs(folder)
        for old_run in sorted(kept.parent.glob(_ANY_RUN_NAME))[:-_KEPT_RUNS]:
            shutil.rmtree(old_run, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)
    return kept
