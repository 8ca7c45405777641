"""`callgate serve`, playing the script of the front-end benchmark."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

from benchmarks.frontend.load import SCRIPT
from tests.samples import write_script
from tests.servers import cluster
from tests.tenants import access, valkey

PEER = Path(__file__).with_name("frontend") / "peer.sh"
WITH_THIS_PYTHON = os.environ | {"PYTHON": sys.executable}
KEY = "a"
_LIMITS = {"requests_per_minute": 10**6, "tokens_per_minute": 10**10, "concurrent_requests": 10**4}


@contextmanager
def replayed(tenants=False, **keys):
    """`keys` are the model's. With `tenants` there are also limits, Valkey and usage records."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        subprocess.run([PEER, "model", folder], env=WITH_THIS_PYTHON, check=True)
        model = {"name": "peer", "model": str(folder), "engine": "replay"}
        config = {"models": [model | {"replay": write_script(folder / "script", SCRIPT)} | keys]}
        if tenants:
            config |= access(**{KEY: {"limits": _LIMITS}})
            store = stack.enter_context(valkey())
            config |= {"store": store.url, "usage_log": "usage"}
        (folder / "callgate.yaml").write_text(json.dumps(config))
        stack.enter_context(redirect_stdout(None))
        start = time.monotonic()
        server = stack.enter_context(cluster("--config", folder / "callgate.yaml", key=KEY))
        server.start_up_s = time.monotonic() - start
        server.pids = [server.process.pid, *([store.process.pid] if tenants else [])]
        yield server
