"""This module starts `callgate serve` with an engine that plays the script of frontend/load.py."""

import json
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.frontend.load import API_KEY, MODEL_NAME
from benchmarks.frontend.peers import make_model
from tests.support.databases import postgresql
from tests.support.servers import cluster
from tests.support.tenants import access, valkey

# High enough that nothing is refused. Every request is still counted against them.
_LIMITS = {"requests_per_minute": 10**6, "tokens_per_minute": 10**10, "concurrent_requests": 10**4}


@contextmanager
def replay_cluster(tenants=False, database=None, **model_keys):
    """Yield a running cluster. With `tenants` it also has limits, Valkey and usage records.

    `database` is "sqlite" or "postgresql". With either, it also prints a line for each request.

    The cluster has three more attributes: `start_up_s`, `pids` and `database_pids`. The last two
    are the processes whose CPU counts, together with that of their descendants.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = {
            "name": MODEL_NAME,
            "model": str(folder),
            "engine": "replay",
            "replay": make_model(folder),
        }
        config = {"models": [model | model_keys], "state_dir": "state"}
        store_pids, database_pids = [], []
        if not database:
            config |= {"database": "none", "log_requests": False}
        elif database == "postgresql":
            sql_server = stack.enter_context(postgresql())
            database_pids.append(sql_server.process.pid)
            config["database"] = sql_server.url()
        if tenants:
            store = stack.enter_context(valkey())
            store_pids.append(store.process.pid)
            config |= access(**{API_KEY: {"limits": _LIMITS}})
            config |= {"store": store.url, "usage_log": "usage"}
        config_file = folder / "callgate.yaml"
        config_file.write_text(json.dumps(config))

        started = time.monotonic()
        server = stack.enter_context(cluster("--config", config_file, key=API_KEY))
        server.log_is_wanted = False
        server.start_up_s = time.monotonic() - started
        server.pids = [server.process.pid, *store_pids]
        server.database_pids = database_pids
        yield server
