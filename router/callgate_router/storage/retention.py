"""Deleting from the database what has been kept long enough."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from functools import partial

from callgate_router.config.database import Retention
from callgate_router.core.times import now
from callgate_router.storage.batches import expire_batches, expire_one_file
from callgate_router.storage.captures import expire_captures
from callgate_router.storage.database import Database, DatabaseUnavailable
from callgate_router.storage.usage_records import expire_records

EVERY_S = 60
_PAUSE_S = 0.2  # Between two portions, so that other writers get their turn.


async def enforce_retention(database: Database, retention: Retention) -> None:
    """Run until cancelled. Every router does this, and none gets in another's way."""
    lane = database.lane_for_task("retention")
    while True:
        requests_end = now() - timedelta(days=retention.requests_days)
        captures_end = now() - timedelta(days=retention.captures_days)
        batches_end = now() - timedelta(days=retention.files_days)
        with suppress(DatabaseUnavailable):
            await lane.write(partial(expire_captures, before=captures_end))
            await lane.write(partial(expire_batches, ended_before=batches_end))
            for delete_a_portion in (expire_one_file, partial(expire_records, before=requests_end)):
                while await lane.write(delete_a_portion):
                    await asyncio.sleep(_PAUSE_S)
        await asyncio.sleep(EVERY_S)
