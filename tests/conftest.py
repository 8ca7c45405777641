import os
import signal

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
os.environ.pop("VLLM_API_KEY", None)
# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _fail_skip(report):
    """With CALLGATE_NO_SKIPS set, as in CI, a missing program or file is a failure."""
    if report.skipped and os.environ.get("CALLGATE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]}, and CALLGATE_NO_SKIPS is set"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip((yield))
