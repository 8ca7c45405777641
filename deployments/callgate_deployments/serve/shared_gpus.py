"""Replicas that share a GPU load their engines one at a time.

vLLM sizes its cache by how much of the GPU's memory was taken while it loaded. It would count what
another engine took meanwhile as its own, and be left with too small a cache or none.
"""

import fcntl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray

from callgate_router.config.schema import ModelConfig


@contextmanager
def turn_to_load(config: ModelConfig) -> Iterator[None]:
    """Wait until no other replica is loading onto this one's GPU, and keep them out meanwhile."""
    if not config.shares_a_gpu:
        yield
        return
    context = ray.get_runtime_context()
    [gpu] = context.get_accelerator_ids()["GPU"]
    # This is shown with the engine's output. Serve would send a `print` to its own log file.
    sys.stdout.write(
        f"{config.name} shares GPU {gpu}, and loads when no other replica there does.\n"
    )
    with Path(context.get_temp_dir(), f"callgate-gpu-{gpu}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
