"""Choosing a model's engine and its kind of device, and finding that engine's class."""

import os
import socket
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING

from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import ConfigError

if TYPE_CHECKING:  # It imports the hub's library, for which `callgate serve` would wait.
    from callgate_deployments.engines.interface import LocalEngine

# The environment for a vLLM whose workers are all on this machine.
LOCAL_VLLM = {
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",  # The default wants a NUMA node for each worker.
    "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),  # The loopback interface.
    "UCX_NET_DEVICES": socket.if_indextoname(1),  # For NIXL.
}

_CLASS_NAMES = {
    "vllm": "VllmEngine",
    "transformers": "TransformersEngine",
    "replay": "ReplayEngine",
}
# A module that the engine needs, and the extra of Callgate that installs it.
_REQUIREMENTS = {"vllm": ("vllm", "vllm"), "transformers": ("xgrammar", "cpu")}


def choose_engine(config: ModelConfig, has_gpus: bool) -> ModelConfig:
    """The configuration with `engine` and `gpus_per_worker` filled in."""
    vllm_has_a_device = find_spec("vllm") and (has_gpus or vllm_runs_on_cpu())
    needs_vllm = config.workers > 1 or config.accelerator_type or config.gpus_per_worker
    engine = config.engine or ("vllm" if vllm_has_a_device or needs_vllm else "transformers")
    gpus = config.gpus_per_worker
    if gpus is None:
        needs_a_gpu = config.accelerator_type or (engine == "vllm" and not vllm_runs_on_cpu())
        gpus = 1 if needs_a_gpu else 0
    return config.model_copy(update={"engine": engine, "gpus_per_worker": gpus})


def vllm_runs_on_cpu() -> bool:
    """Goes by the same two signs as vLLM, which would take seconds to import."""
    if os.environ.get("VLLM_TARGET_DEVICE") == "cpu":
        return True
    return bool(find_spec("vllm")) and "cpu" in version("vllm")


def engine_class(config: ModelConfig) -> type["LocalEngine"]:
    """Import the class of the engine that `choose_engine` has chosen."""
    name = config.engine
    assert name, "`choose_engine` comes first"
    _check_installed(name, config)
    module = import_module(f"{__package__}.{name}_engine")
    found: type[LocalEngine] = getattr(module, _CLASS_NAMES[name])
    return found


def _check_installed(engine: str, config: ModelConfig) -> None:
    if engine not in _REQUIREMENTS:
        return
    module, extra = _REQUIREMENTS[engine]
    if find_spec(module):
        return
    is_parallel = engine == "vllm" and config.workers > 1
    why = " (only it runs a parallel size above 1)" if is_parallel else ""
    raise ConfigError(
        f"the {engine} engine{why} needs {module}: install Callgate with its `{extra}` extra"
    )
