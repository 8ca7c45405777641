"""Getting captures into the database, and out again.

Unlike usage records, they never touch a router's disk, and are dropped if too many wait.
"""

import asyncio
import logging
import zlib
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection

from callgate_router.accounting.capture import Capture
from callgate_router.config.database import Retention
from callgate_router.core.background import Repeated
from callgate_router.core.sized_cache import BYTES_PER_MB
from callgate_router.core.times import now
from callgate_router.core.usage_record import UsageRecord
from callgate_router.storage.captures import find_capture, store_capture, trim_captures
from callgate_router.storage.database import Database, DatabaseUnavailable

logger = logging.getLogger(__name__)

_WRITE_EVERY_S = 1
_FLUSH_TIMEOUT_S = 3
_MAX_WAITING_BYTES_PER_TENANT = 32 * 2**20
_CAPTURES_PER_TRANSACTION = 16
_TRIM_AFTER_SHARE = 1 / 16  # Of a tenant's room. Trimming reads the sizes of all its captures.


class PendingCapture(NamedTuple):
    """A capture that is still token ids. `make` is slow, and runs in a thread."""

    make: Callable[[], Capture]
    size: int  # Roughly the bytes that it holds.


class CaptureStore:
    """The captures of all tenants. `writing` must be running."""

    def __init__(self, database: Database, retention: Retention) -> None:
        self.writing = Repeated(self._write_all, _WRITE_EVERY_S)
        self._database = database
        self._lane = database.lane_for_task("captures")
        self._max_age = timedelta(days=retention.captures_days)
        self._max_bytes = int(retention.captures_mb_per_tenant * BYTES_PER_MB)
        # These three are by tenant. The first is then by the request's id, the oldest first.
        self._waiting = defaultdict[str, OrderedDict[str, PendingCapture]](OrderedDict)
        self._waiting_bytes = Counter[str]()
        self._bytes_until_trim = Counter[str]()

    def add(self, record: UsageRecord, capture: PendingCapture) -> None:
        tenant = record.tenant
        self._forget(tenant, record.id)  # A line of a batch may be tried again.
        self._waiting[tenant][record.id] = capture
        self._waiting_bytes[tenant] += capture.size
        while self._waiting_bytes[tenant] > _MAX_WAITING_BYTES_PER_TENANT:
            self._forget(tenant, next(iter(self._waiting[tenant])))

    async def flush(self) -> None:
        if self._database.is_up and any(self._waiting.values()):
            await self.writing.next_round(_FLUSH_TIMEOUT_S)

    def find(self, connection: Connection, request_id: str) -> Capture | None:
        data = find_capture(connection, request_id, since=now() - self._max_age)
        return msgspec.json.decode(zlib.decompress(data), type=Capture) if data else None

    async def _write_all(self) -> None:
        """The tenants take turns, so that one's many captures do not delay another's."""
        queues = {tenant: list(waiting) for tenant, waiting in self._waiting.items() if waiting}
        with suppress(DatabaseUnavailable):
            while any(queues.values()) and self._database.is_up:
                for tenant, ids in queues.items():
                    await self._write(tenant, ids[:_CAPTURES_PER_TRANSACTION])
                    del ids[:_CAPTURES_PER_TRANSACTION]

    async def _write(self, tenant: str, ids: list[str]) -> None:
        waiting = self._waiting[tenant]
        if pending := {id: waiting[id] for id in ids if id in waiting}:
            packed = await asyncio.to_thread(_pack, pending)
            await self._lane.write(partial(self._store, tenant=tenant, packed=packed))
            for id, capture in pending.items():
                if waiting.get(id) is capture:  # A later try may have replaced it meanwhile.
                    self._forget(tenant, id)

    def _store(self, connection: Connection, tenant: str, packed: dict[str, bytes]) -> None:
        for id, data in packed.items():
            store_capture(connection, id, tenant, now(), data)
            self._bytes_until_trim[tenant] -= len(data)
        if self._bytes_until_trim[tenant] < 0:
            trim_captures(connection, tenant, self._max_bytes)
            self._bytes_until_trim[tenant] = int(self._max_bytes * _TRIM_AFTER_SHARE)

    def _forget(self, tenant: str, id: str) -> None:
        if capture := self._waiting[tenant].pop(id, None):
            self._waiting_bytes[tenant] -= capture.size


def _pack(pending: dict[str, PendingCapture]) -> dict[str, bytes]:
    packed = {}
    for id, capture in pending.items():
        try:
            packed[id] = zlib.compress(msgspec.json.encode(capture.make(), enc_hook=str), level=1)
        except Exception:  # It must not hold up the others.
            logger.exception("The request %s could not be captured.", id)
    return packed
