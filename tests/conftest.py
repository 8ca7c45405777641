import os
import signal
import tempfile

import pytest

# vLLM runs on the CPU here, in this process and in the servers that tests start.
os.environ.update(
    VLLM_TARGET_DEVICE="cpu",
    VLLM_CPU_KVCACHE_SPACE="1",
    VLLM_CPU_OMP_THREADS_BIND="nobind",
    VLLM_HOST_IP="127.0.0.1",
    VLLM_NO_USAGE_STATS="1",
    VLLM_WORKER_MULTIPROC_METHOD="spawn",
    GLOO_SOCKET_IFNAME="lo",
)
# `callgate serve` keeps its logs there.
_state_home = tempfile.TemporaryDirectory(prefix="callgate-state-")
os.environ["XDG_STATE_HOME"] = _state_home.name
os.environ.pop("VLLM_API_KEY", None)
# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The files that take minutes. One that began late would leave the other worker idle at the end.
LONGEST_FILES = (
    "test_tensor_parallel.py",
    "test_real_models.py",
    "test_engines.py",
    "test_split_prefill.py",
    "test_scaling.py",
    "test_running.py",
    "test_vllm_serve.py",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Run the longest files first, and the quick ones last, so that both workers end together."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    fuzzing_files = {item.path for item in items if item.get_closest_marker("fuzz")}
    places = {name: place for place, name in enumerate(LONGEST_FILES)}

    def rank(item):
        place = places.get(item.path.name, len(places))
        return (item.path not in slow_files, item.path not in fuzzing_files, place)

    items.sort(key=rank)


def _fail_skip(report):
    """With CALLGATE_NO_SKIPS set, as in CI, a missing program or file is a failure."""
    is_skipped = report.skipped and not hasattr(report, "wasxfail")
    if is_skipped and os.environ.get("CALLGATE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]}, and CALLGATE_NO_SKIPS is set"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip((yield))
