"""vLLM's two front ends, which Callgate is compared with. They run on `mock_vllm_core.py`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from importlib.metadata import distribution
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.frontend.load import MODEL_NAME, SCRIPT
from callgate_deployments.local.ports import free_ports
from tests.support.samples import write_script
from tests.support.servers import Client, wait_for

_MODEL = "ibm-granite/granite-4.0-350m"
_MODEL_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
)
_CONTEXT_LENGTH = 131_072  # The `agent` workload needs more than the model's own.
_MOCK = Path(__file__).with_name("mock_vllm_core.py")
_ENVIRONMENT = {
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
}
# This is `vllm serve` without the CPU platform's checks of the engine. They demand Triton, and no
# engine runs in this process.
_PYTHON_FRONT_END = """
from vllm.entrypoints.cli.main import main
from vllm.platforms import current_platform

type(current_platform).check_and_update_config = lambda *_: None
main()
"""


def make_model(folder):
    """Put the files of a model that has no weights in this folder, and return its script's path."""
    for name in _MODEL_FILES:
        shutil.copyfile(hf_hub_download(_MODEL, name), folder / name)
    config = json.loads((folder / "config.json").read_text())
    config["max_position_embeddings"] = _CONTEXT_LENGTH
    (folder / "config.json").write_text(json.dumps(config))
    return write_script(folder / "script", SCRIPT)


@contextmanager
def front_end(language):
    """Yield the running "rust" or "python" front end. Its `pids` are its own and the mock's."""
    port, handshake_port = free_ports(2)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        script = make_model(folder)
        commands = [
            _command(language, folder, port, handshake_port),
            [sys.executable, _MOCK, folder / "tokenizer.json", script, handshake_port],
        ]
        log = folder / "log"
        processes = [stack.enter_context(_running(command, log)) for command in commands]
        server = Client(port)
        server.pids = [process.pid for process in processes]
        wait_for(lambda: server.healthy() or any(each.poll() for each in processes), 300)
        if not server.healthy():
            raise SystemExit(f"vLLM's front end did not start:\n{log.read_text()}")
        yield server


def _command(language, folder, port, handshake_port):
    # With no local data-parallel rank, the front end starts no engine and waits for the mock.
    words = [
        *("serve", folder, "--served-model-name", MODEL_NAME),
        *("--host", "127.0.0.1", "--port", port),
        *("--tool-call-parser", "hermes", "--disable-uvicorn-access-log"),
        *("--data-parallel-size", 1, "--data-parallel-size-local", 0),
        *("--data-parallel-address", "127.0.0.1", "--data-parallel-rpc-port", handshake_port),
    ]
    if language == "rust":
        return [distribution("vllm").locate_file("vllm/vllm-rs"), *words]
    return [sys.executable, "-c", _PYTHON_FRONT_END, *words, "--enable-auto-tool-choice"]


@contextmanager
def _running(command, log):
    environment = os.environ | _ENVIRONMENT
    with log.open("a") as file:
        process = subprocess.Popen(map(str, command), stdout=file, stderr=file, env=environment)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
