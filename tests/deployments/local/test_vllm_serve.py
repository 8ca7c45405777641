"""`callgate serve` in the place of `vllm serve`, on real vLLM."""

import json
import os
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from callgate_deployments.local.ports import free_ports
from tests.helm.chart import needs
from tests.support.certificates import self_signed
from tests.support.models import GRANITE, SMALL
from tests.support.servers import FAKE_GPUS, cluster, needs_vllm, samples, wait_for
from tests.support.traffic import forced_call

pytestmark = [pytest.mark.slow, needs_vllm]

TWO_GPUS = os.environ | {"PYTHONPATH": str(FAKE_GPUS), "FAKE_GPUS": "2"}


@needs("openssl")
def test_vllms_file_with_data_parallel_ranks_and_tls(tmp_path):
    certificate, key = self_signed(tmp_path)
    in_file = {
        "data-parallel-size": 2,
        "max-num-seqs": 1,
        "ssl-certfile": str(certificate),
        "ssl-keyfile": str(key),
        "env-vars": {
            "CPU_VISIBLE_MEMORY_NODES": "0,0",  # On the CPU, each rank's device is a NUMA node.
            "CALLGATE_TEST_MARK": "${HOME}/mark",
        },
    }
    (file := tmp_path / "vllm.yaml").write_text(json.dumps(in_file))
    flags = ["--served-model-name", "m", "--enforce-eager", "--max-model-len", "2K"]
    flags += ["--stall-timeout-s", "400", "--gpus-per-worker", "1"]
    with cluster(GRANITE, "--config", file, *flags, env=TWO_GPUS) as server:
        url = server.url.replace("http", "https")
        server.http = httpx.Client(
            base_url=url, verify=ssl.create_default_context(cafile=certificate), timeout=500
        )
        with ThreadPoolExecutor(2) as pool:
            calls = list(pool.map(forced_call, [server] * 2))
        assert calls == [("get_weather", {"city": "Paris"})] * 2

        def ranks_that_worked():
            page = server.http.get("/metrics").text
            return [tokens > 0 for tokens in samples(page, "vllm:prompt_tokens_total")]

        wait_for(lambda: ranks_that_worked() == [True, True])
        marks = [
            core.environ()["CALLGATE_TEST_MARK"]
            for core in server.descendants("VLLM::EngineCore_DP")
        ]
        assert marks == [f"{os.environ['HOME']}/mark"] * 2
        assert (f"serving at {url}" in server.log, "KV cache size" in server.log) == (True, True)


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param([], id="one worker"),
        pytest.param(
            ["-pp", "2", "--gpus-per-worker", "1"], id="Ray workers", marks=pytest.mark.thorough
        ),
    ],
)
def test_a_model_that_does_not_fit_gives_vllms_own_reason(flags):
    [port] = free_ports(1)
    command = [sys.executable, "-m", "callgate", "serve", SMALL, "--port", str(port)]
    command += ["--enforce-eager", "--kv-cache-memory-bytes", "20000000", *flags]
    env = dict(TWO_GPUS)
    del env["VLLM_CPU_KVCACHE_SPACE"]  # It would override the flag.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env
    ) as process:
        try:
            output = process.communicate(timeout=550)[0]
        finally:
            process.terminate()
    print(output)
    # After this line comes the message in Serve's status.
    _, _, status = output.partition("callgate: the models did not load.")
    assert (process.returncode, "KV cache is needed" in status) == (1, True)
    assert [noise for noise in ("root cause", "Traceback") if noise in status] == []
