"""What a cluster remembers about the versions of its models, in the head's table.

Routers and engines are started apart and at any time. Through these records they agree on a
version's commits, and a new router learns how to serve a version that has left the catalog.
Every function here blocks.
"""

import json
import time

import ray

from callgate_deployments.serve.ray_internals import (
    cluster_kv_delete,
    cluster_kv_get,
    cluster_kv_put,
)
from callgate_router.config.loading import parse_model
from callgate_router.config.schema import ModelConfig
from callgate_router.core.errors import ConfigError
from callgate_router.models.revisions import PINNED_KEYS, pin_revisions

LATEST = "latest"  # In place of a version: the one that a router has loaded last.
_ROUTER_TIMEOUT_S = 600


def with_shared_commits(config: ModelConfig) -> ModelConfig:
    """The configuration with its branches resolved. The first to resolve them decides for all."""
    if not ray.is_initialized():
        return pin_revisions(config)
    key = f"callgate:commits:{config.version}"
    if not cluster_kv_get(key):
        pinned = pin_revisions(config).model_dump_json(include=set(PINNED_KEYS))
        cluster_kv_put(key, pinned.encode(), overwrite=False)
    return config.model_copy(update=json.loads(cluster_kv_get(key) or "{}"))


def record_loaded(version: str, config: ModelConfig) -> None:
    """Note that a router can serve this version, with this configuration."""
    record = json.dumps([version, config.model_dump(mode="json")]).encode()
    cluster_kv_put(_key(config.name, version), record)
    cluster_kv_put(_key(config.name, LATEST), record)


def find_loaded(name: str, version: str) -> tuple[str, ModelConfig] | None:
    """The version and the configuration that `record_loaded` was given, if any."""
    record = cluster_kv_get(_key(name, version))
    if not record:
        return None
    recorded_version, keys = json.loads(record)
    return recorded_version, parse_model(keys)


def record_removed(name: str) -> None:
    cluster_kv_delete(_key(name, LATEST))


def wait_for_a_router(config: ModelConfig) -> None:
    """If this version would replace another, wait until a router has shown that it can serve it."""
    if not ray.is_initialized() or not cluster_kv_get(_key(config.name, LATEST)):
        return
    deadline = time.monotonic() + _ROUTER_TIMEOUT_S
    while not cluster_kv_get(_key(config.name, config.version)):
        if time.monotonic() > deadline:
            raise ConfigError(
                f"no router has loaded version {config.version} of {config.name}, "
                "so its engines stay as they are"
            )
        time.sleep(0.5)


def _key(name: str, version: str) -> str:
    return f"callgate:loaded:{version}:{name}"
