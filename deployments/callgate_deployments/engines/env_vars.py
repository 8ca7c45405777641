"""Setting a model's `env_vars` in this process, for engines that Ray does not start."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from callgate_router.config.schema import ModelConfig


@contextmanager
def env_vars_of(config: ModelConfig) -> Iterator[None]:
    """Set the variables within the block. Processes that start there keep them."""
    previous = {name: os.environ[name] for name in config.env_vars if name in os.environ}
    os.environ.update({name: os.path.expandvars(value) for name, value in config.env_vars.items()})
    try:
        yield
    finally:
        for name in config.env_vars:
            os.environ.pop(name, None)
        os.environ.update(previous)
