import fcntl
import os
import time
from pathlib import Path

import pytest

from callgate_deployments.local import machine
from callgate_router.config.loading import parse_config
from callgate_router.core.errors import ConfigError
from tests.support.models import SMALL
from tests.support.samples import user, write_script
from tests.support.servers import FAKE_GPUS, cluster, wait_for
from tests.support.updates import replicas_of


def test_fractions_that_add_up_to_one_gpu_fit_it(monkeypatch):
    def check(*fractions):
        models = [{"model": f"m{each}", "gpus_per_worker": each} for each in fractions]
        machine.check_gpus(parse_config({"models": models}))

    monkeypatch.setattr(machine, "visible_gpu_count", lambda: 1)
    check(0.2, 0.4, 0.3, 0.1)
    with pytest.raises(ConfigError, match=r"need 1\.01 GPUs"):
        check(0.2, 0.4, 0.3, 0.11)


@pytest.mark.slow
def test_a_replica_waits_while_another_loads_onto_its_gpu(tmp_path):
    script = write_script(tmp_path / "script", {"": "Loaded."})
    flags = ["--engine", "replay", "--replay", script, "--served-model-name", "m"]
    one_gpu = os.environ | {"PYTHONPATH": str(FAKE_GPUS), "FAKE_GPUS": "1"}
    with cluster(SMALL, *flags, "--gpus-per-worker", "0.5", env=one_gpu) as server:
        [replica] = server.descendants(":engine-m")
        [lock] = Path(server.descendants("raylet/raylet")[0].environ()["HOME"]).glob("*gpu-0.lock")
        with lock.open() as another_replica:
            fcntl.flock(another_replica, fcntl.LOCK_EX)
            replica.kill()
            wait_for(lambda: server.log.count("m shares GPU 0") == 2, 120)
            time.sleep(5)  # A replay engine loads in less.
            assert replicas_of(server, "m") == set()
        assert server.choice(user("Hi"))["message"]["content"] == "Loaded."
