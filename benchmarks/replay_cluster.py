"""This module starts `callgate serve` with an engine that plays the script of frontend/load.py."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

from benchmarks.frontend.load import SCRIPT
from tests.support.databases import postgresql
from tests.support.samples import write_script
from tests.support.servers import cluster
from tests.support.tenants import access, valkey

PEER_SCRIPT = Path(__file__).with_name("frontend") / "peer.sh"
PEER_ENVIRONMENT = os.environ | {"PYTHON": sys.executable}
MODEL_NAME = "peer"  # The name that peer.sh serves it under too.
API_KEY = "a"  # Also the name of its tenant.
# High enough that nothing is refused. Every request is still counted against them.
_LIMITS = {"requests_per_minute": 10**6, "tokens_per_minute": 10**10, "concurrent_requests": 10**4}


@contextmanager
def replay_cluster(tenants=False, database=None, **model_keys):
    """Yield a running cluster. With `tenants` it also has limits, Valkey and usage records.

    `database` is "sqlite" or "postgresql". With either, it also prints a line for each request.

    The cluster has two more attributes: `start_up_s`, and `pids`, the processes whose CPU counts
    together with that of their descendants.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        subprocess.run([PEER_SCRIPT, "model", folder], env=PEER_ENVIRONMENT, check=True)
        model = {
            "name": MODEL_NAME,
            "model": str(folder),
            "engine": "replay",
            "replay": write_script(folder / "script", SCRIPT),
        }
        config = {"models": [model | model_keys], "state_dir": "state"}
        store_pids = []
        if not database:
            config |= {"database": "none", "log_requests": False}
        elif database == "postgresql":
            sql_server = stack.enter_context(postgresql())
            store_pids.append(sql_server.process.pid)
            config["database"] = sql_server.url()
        if tenants:
            store = stack.enter_context(valkey())
            store_pids.append(store.process.pid)
            config |= access(**{API_KEY: {"limits": _LIMITS}})
            config |= {"store": store.url, "usage_log": "usage"}
        config_file = folder / "callgate.yaml"
        config_file.write_text(json.dumps(config))

        stack.enter_context(redirect_stdout(None))  # `cluster` prints the server's log as it ends.
        started = time.monotonic()
        server = stack.enter_context(cluster("--config", config_file, key=API_KEY))
        server.start_up_s = time.monotonic() - started
        server.pids = [server.process.pid, *store_pids]
        yield server
