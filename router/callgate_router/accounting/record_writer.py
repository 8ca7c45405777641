"""Getting usage records into the database: each exactly once, and with no request waiting.

Every second, the records of the requests that have ended, and reports on those that have long been
open, go into one file on the router's disk. Another task delivers such files, and deletes each only
after the database has committed it. A file may thus be delivered twice, which changes nothing.
"""

import asyncio
import logging
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

import msgspec

from callgate_router.core.usage_record import UsageRecord
from callgate_router.storage.database import Database, DatabaseUnavailable
from callgate_router.storage.spool import Spool
from callgate_router.storage.usage_records import store_records

logger = logging.getLogger(__name__)

SAVE_EVERY_S = 1
_LOOK_FOR_FILES_EVERY_S = 3  # For those of other routers, and after a failure.
_FLUSH_TIMEOUT_S = 3
_FILES_PER_TRANSACTION = 200
_BYTES_PER_TRANSACTION = 2**20
_MAX_IN_MEMORY = 100_000

_encode = msgspec.json.Encoder().encode_lines
_decode = msgspec.json.Decoder(UsageRecord).decode_lines


class OpenRequest(Protocol):
    async def report(self) -> UsageRecord | None:
        """Return a record of the request so far, if one is due."""


class RecordWriter:
    """The way from a router's requests to the database. Both `keep_…` methods must be running."""

    def __init__(self, database: Database, state_folder: Path) -> None:
        self.open_requests: set[OpenRequest] = set()
        self.waiting_files = 0
        self._database = database
        self._spool = Spool(state_folder / "spool")
        self._unsaved: list[UsageRecord] = []
        # Those that the disk did not take. They go to the database from here.
        self._in_memory = deque[UsageRecord](maxlen=_MAX_IN_MEMORY)
        # These are two, so that a database that hangs keeps no record from the disk.
        self._disk_thread = ThreadPoolExecutor(1, "saves-records")
        self._database_thread = ThreadPoolExecutor(1, "delivers-records")
        self._saving = asyncio.Lock()
        self._delivering = asyncio.Lock()
        self._has_saved = asyncio.Event()
        self._disk_has_failed = False

    def add(self, record: UsageRecord) -> None:
        self._unsaved.append(record)

    async def keep_saving(self) -> None:
        while True:
            await asyncio.sleep(SAVE_EVERY_S)
            for request in list(self.open_requests):
                if record := await request.report():
                    self.add(record)
            await self._save()

    async def keep_delivering(self) -> None:
        while True:
            self._has_saved.clear()
            await self._deliver()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_saved.wait(), _LOOK_FOR_FILES_EVERY_S)

    async def flush(self) -> None:
        """Save the records so far, and give the database a few seconds to take them."""
        await self._save()
        if self._database.is_up:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._deliver(), _FLUSH_TIMEOUT_S)

    async def _save(self) -> None:
        async with self._saving:
            records, self._unsaved = self._unsaved, []
            if not records:
                return
            try:
                await asyncio.wrap_future(
                    self._disk_thread.submit(self._spool.add, _encode(records))
                )
                self._disk_has_failed = False
            except OSError as error:
                if not self._disk_has_failed:
                    logger.error("Usage records cannot wait on the disk, only in memory: %s", error)
                self._disk_has_failed = True
                self._in_memory += records
            self._has_saved.set()

    async def _deliver(self) -> None:
        async with self._delivering:
            with suppress(DatabaseUnavailable):
                if records := list(self._in_memory):
                    await asyncio.wrap_future(self._database_thread.submit(self._store, records))
                    delivered = set(map(id, records))
                    while self._in_memory and id(self._in_memory[0]) in delivered:
                        self._in_memory.popleft()
                await asyncio.wrap_future(self._database_thread.submit(self._deliver_files))

    def _deliver_files(self) -> None:
        names = self._spool.names()
        self.waiting_files = len(names)
        while names:
            portion = names[:_FILES_PER_TRANSACTION]
            with self._spool.take(portion, _BYTES_PER_TRANSACTION) as contents:
                self._store([each for file in contents.items() for each in self._read(*file)])
            del names[: portion.index(max(contents, default=portion[-1])) + 1]
            self.waiting_files = len(names)

    def _read(self, name: str, content: bytes) -> list[UsageRecord]:
        try:
            return _decode(content)
        except ValueError as error:
            path = self._spool.set_aside(name)
            logger.error("%s is damaged (%s). Try `callgate usage --import` on it.", path, error)
            return []

    def _store(self, records: list[UsageRecord]) -> None:
        if records:
            self._database.transact(partial(store_records, records=records))
