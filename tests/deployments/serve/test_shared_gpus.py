import subprocess
import threading
from types import SimpleNamespace

import psutil
import pytest
import ray

from callgate_deployments.serve.shared_gpus import turn_to_load
from callgate_router.config.schema import ModelConfig


@pytest.fixture
def start_loading(monkeypatch, tmp_path):
    """Start a replica on the given GPU. The result is an event, which is set once it may load."""

    def context():
        gpu = threading.current_thread().name
        return SimpleNamespace(
            get_accelerator_ids=lambda: {"GPU": [gpu]}, get_temp_dir=lambda: str(tmp_path)
        )

    def start(gpu, load=lambda: None):
        def run():
            with turn_to_load(ModelConfig(model="m", gpus_per_worker=0.5)):
                has_turn.set()
                load()

        has_turn = threading.Event()
        threading.Thread(target=run, name=gpu, daemon=True).start()
        return has_turn

    monkeypatch.setattr(ray, "get_runtime_context", context)
    return start


def test_a_replica_waits_only_for_one_that_loads_onto_its_own_gpu(start_loading):
    first_is_done = threading.Event()
    assert start_loading("0", load=first_is_done.wait).wait(30)
    second = start_loading("0")
    assert start_loading("1").wait(30)
    assert not second.wait(0.2)
    first_is_done.set()
    assert second.wait(30)


def test_a_forked_engine_core_does_not_keep_the_turn(start_loading, tmp_path):
    cores, is_forked = [], threading.Event()

    def fork_core():
        [lock] = [file.fd for file in psutil.Process().open_files() if str(tmp_path) in file.path]
        cores.append(subprocess.Popen(["sleep", "60"], pass_fds=[lock]))
        is_forked.set()

    start_loading("0", load=fork_core)
    assert is_forked.wait(30)
    try:
        assert start_loading("0").wait(10)
    finally:
        cores[0].kill()
        cores[0].wait()
