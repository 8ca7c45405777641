"""A running batch's results on their way to the database. Saving them keeps the batch's lease."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TypeVar

from sqlalchemy import Connection

from callgate_router.batch.files import check_room
from callgate_router.config.database import Retention
from callgate_router.core.errors import RequestError
from callgate_router.storage.batch_leases import LineResult, save_results
from callgate_router.storage.batches import Batch
from callgate_router.storage.database import DatabaseUnavailable, Lane

T = TypeVar("T")
SAVE_EVERY_S = 0.5
_MAX_UNSAVED_RESULTS = 2000
_MAX_UNSAVED_BYTES = 8 * 2**20


class Progress:
    """Its methods wait for the database as long as that is down, and may raise `LeaseLost`."""

    def __init__(self, lane: Lane, batch: Batch, retention: Retention) -> None:
        self.batch = batch  # As of the latest transaction.
        self.answered: set[int] = set()  # The numbers of the lines, saved or not.
        self.lack_of_room: RequestError | None = None  # Set once the tenant's files are too large.
        self._lane = lane
        self._retention = retention
        self._unsaved: dict[int, LineResult] = {}
        self._unsaved_bytes = 0
        self._saving = asyncio.Lock()

    def add(self, line: int, result: LineResult) -> None:
        self.answered.add(line)
        self._unsaved[line] = result
        self._unsaved_bytes += len(result.text)

    async def keep_saving(self) -> None:
        while True:
            await asyncio.sleep(SAVE_EVERY_S)
            await self._save_some()

    async def wait_for_room(self) -> None:
        """Return when there is memory for more results."""
        while (
            len(self._unsaved) >= _MAX_UNSAVED_RESULTS or self._unsaved_bytes >= _MAX_UNSAVED_BYTES
        ):
            await self._save_some()

    async def save_all(self) -> None:
        while self._unsaved:
            await self._save_some()

    async def transact(self, work: Callable[[Connection, Batch], T]) -> T:
        while True:
            with suppress(DatabaseUnavailable):
                return await self._lane.write(lambda connection: work(connection, self.batch))
            await asyncio.sleep(SAVE_EVERY_S)

    async def _save_some(self) -> None:
        async with self._saving:
            results = dict(islice(self._unsaved.items(), _MAX_UNSAVED_RESULTS))
            self.batch = await self.transact(partial(self._save, results=results))
            for line in results:
                self._unsaved_bytes -= len(self._unsaved.pop(line).text)

    def _save(self, connection: Connection, batch: Batch, results: dict[int, LineResult]) -> Batch:
        batch = save_results(connection, batch, results)
        try:
            if results:
                check_room(connection, batch.tenant, self._retention)
        except RequestError as error:
            self.lack_of_room = error
        return batch
