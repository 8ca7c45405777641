"""The tenants and key digests in force, kept on the cluster's head so that they outlive routers."""

import hashlib
import logging
from concurrent.futures import ThreadPoolExecutor

from callgate_deployments.serve.ray_internals import cluster_kv_get, cluster_kv_put
from callgate_router.config.schema import ClusterConfig

logger = logging.getLogger(__name__)


class ClusterAccessSnapshot:
    """An `AccessSnapshot` for one configuration. Another configuration starts without one."""

    def __init__(self, config: ClusterConfig) -> None:
        self._key = f"callgate:access:{hashlib.sha256(repr(config).encode()).hexdigest()}"
        self._writer = ThreadPoolExecutor(1)  # A write blocks while the head is down.

    def load(self) -> bytes | None:
        return cluster_kv_get(self._key)

    def save(self, access: bytes) -> None:
        self._writer.submit(self._write, access)

    def _write(self, access: bytes) -> None:
        try:
            cluster_kv_put(self._key, access)
        except Exception:
            logger.exception("The tenants and keys could not be saved for later routers.")
