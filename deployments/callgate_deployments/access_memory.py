"""The tenants and digests in force, in the cluster's own table."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_put

from callgate_router.config.schema import Config


class AccessMemory:
    """A new configuration starts afresh."""

    def __init__(self, config: Config) -> None:
        self._key = f"callgate:access:{hashlib.sha256(repr(config).encode()).hexdigest()}"
        self._writer = ThreadPoolExecutor(1)  # A write waits while the head is down.

    def recall(self) -> bytes | None:
        kept: bytes | None = _internal_kv_get(self._key)
        return kept

    def keep(self, access: bytes) -> None:
        self._writer.submit(_internal_kv_put, self._key, access)
