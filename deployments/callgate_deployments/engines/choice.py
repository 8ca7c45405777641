"""Which engine serves a model that names none, and on what kind of device."""

import os
import socket
from importlib.metadata import version
from importlib.util import find_spec

from callgate_router.config.schema import ModelConfig

# The environment for a vLLM whose workers are all on this machine.
LOCAL_VLLM = {
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",  # The default wants a NUMA node for each worker.
    "VLLM_LOGGING_LEVEL": "WARNING",
    "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
}


def vllm_runs_on_cpu() -> bool:
    """The same two signs that vLLM goes by, without the seconds that importing it takes."""
    return os.environ.get("VLLM_TARGET_DEVICE") == "cpu" or bool(find_spec("vllm") and "cpu" in version("vllm"))


def with_engine(config: ModelConfig, has_gpus: bool) -> ModelConfig:
    """The configuration with `engine` and `gpus_per_worker` filled in."""
    has_device = find_spec("vllm") and (has_gpus or vllm_runs_on_cpu())
    needs_vllm = config.workers > 1 or config.accelerator_type or config.gpus_per_worker
    engine = config.engine or ("vllm" if has_device or needs_vllm else "transformers")
    gpus = config.gpus_per_worker
    if gpus is None:
        gpus = 1 if config.accelerator_type or (engine == "vllm" and not vllm_runs_on_cpu()) else 0
    return config.model_copy(update={"engine": engine, "gpus_per_worker": gpus})
