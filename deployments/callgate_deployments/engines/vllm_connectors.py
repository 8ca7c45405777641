"""The connectors through which vLLM moves blocks: to host memory, and between replicas."""

import os
import socket
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from typing import Any

from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import ConfigError

_OWN_ARGUMENTS = ("kv_transfer_config", "kv_offloading_size")


def check_connectors(config: ModelConfig) -> None:
    if config.host_cache_gb and "kv_offloading_size" in config.engine_args:
        raise ConfigError("host_cache_gb takes the place of kv_offloading_size: give only one")
    own_transfer = config.engine_args.get("kv_transfer_config")
    if config.host_cache_gb and isinstance(own_transfer, dict) and "kv_connector" in own_transfer:
        raise ConfigError("host_cache_gb would replace the kv_connector of kv_transfer_config")
    if not config.prefill:
        return
    if given := [name for name in _OWN_ARGUMENTS if name in config.engine_args]:
        raise ConfigError(
            f"with `prefill`, Callgate sets up vLLM's connectors itself: remove {given[0]}. "
            "For a host tier, give host_cache_gb"
        )
    if not find_spec("nixl"):
        raise ConfigError("`prefill` needs nixl: install Callgate with its `nixl` extra")


def connector_arguments(config: ModelConfig, is_prefiller: bool) -> dict[str, Any]:
    """The arguments of vLLM for a model's `host_cache_gb` and `prefill`."""
    gib_per_rank = config.host_cache_gb / config.data_parallel_size
    if not config.prefill:
        return {"kv_offloading_size": gib_per_rank or None}
    role = "kv_producer" if is_prefiller else "kv_consumer"
    # With the default policy, a request would fail if its prefiller died.
    nixl = {"kv_connector": "NixlConnector", "kv_role": role, "kv_load_failure_policy": "recompute"}
    if not gib_per_rank:
        return {"kv_transfer_config": nixl}
    host_tier = {
        "kv_connector": "OffloadingConnector",
        "kv_role": "kv_both",
        "kv_connector_extra_config": {"cpu_bytes_to_use": int(gib_per_rank * 2**30)},
    }
    both = {
        "kv_connector": "MultiConnector",
        "kv_connector_extra_config": {"connectors": [nixl, host_tier]},
    }
    return {"kv_transfer_config": nixl | both}


def open_side_channel(host: str, ranks: int) -> None:
    """Set where the next engine of this process will answer NIXL's handshakes.

    vLLM's default is one fixed port on the loopback interface. Each rank takes the next port.
    """
    os.environ["VLLM_NIXL_SIDE_CHANNEL_HOST"] = host
    os.environ["VLLM_NIXL_SIDE_CHANNEL_PORT"] = str(_first_of_free_ports(host, ranks))


def _first_of_free_ports(host: str, count: int) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as probe:
        start = probe.getsockname()[1]
    for first in range(start, 2**16 - count):
        with suppress(OSError), ExitStack() as servers:
            for port in range(first, first + count):
                servers.enter_context(socket.create_server((host, port), family=family))
            return first
    raise ConfigError(f"NIXL finds no {count} free ports in a row")
