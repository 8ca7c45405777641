"""Putting a tenant's files into the database and reading them, with one part in memory."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import count

from msgspec.structs import replace
from sqlalchemy import Connection

from callgate_router.config.database import Retention
from callgate_router.core.errors import RequestError
from callgate_router.core.sized_cache import BYTES_PER_MB
from callgate_router.core.times import now
from callgate_router.storage import files
from callgate_router.storage.batches import batch_that_reads
from callgate_router.storage.database import DatabaseUnavailable, Lane
from callgate_router.storage.files import PART_BYTES, File

MAX_FILE_BYTES = 200 * 2**20
MAX_FILES_PER_TENANT = 10_000
_MAX_FILENAME_LENGTH = 255
_TIME_TO_STORE = timedelta(hours=1)  # A file that is not whole by then is deleted.


@dataclass(frozen=True)
class Upload:
    """A file that has arrived. `read` gives so many more of its bytes."""

    filename: str
    size: int
    read: Callable[[int], Awaitable[bytes]]
    keep_s: int | None  # If the client wants it deleted sooner.


async def store_upload(lane: Lane, tenant: str, upload: Upload, retention: Retention) -> File:
    file = File(
        id=files.new_file_id(),
        tenant=tenant,
        filename=upload.filename[:_MAX_FILENAME_LENGTH],
        purpose="batch",
        bytes=upload.size,
        created=now(),
        expires=now() + _TIME_TO_STORE,
    )

    def add_if_it_fits(connection: Connection) -> None:
        check_room(connection, tenant, retention, more_files=1, more_bytes=file.bytes)
        files.add_file(connection, file)

    await lane.write(add_if_it_fits)
    expires = now() + timedelta(seconds=time_to_keep_s(retention, upload.keep_s))
    try:
        for position in count(1):
            if not (part := await upload.read(PART_BYTES)):
                break
            await lane.write(partial(files.add_parts, file_id=file.id, parts={position: part}))
        await lane.write(partial(files.publish_file, id=file.id, expires=expires))
    except DatabaseUnavailable:
        with suppress(DatabaseUnavailable):
            await lane.write(partial(files.delete_file, id=file.id))
        raise
    return replace(file, expires=expires)


async def read_file(lane: Lane, id: str) -> AsyncIterator[bytes]:
    position = 0
    while True:
        data, position = await lane.read(partial(files.read_parts, file_id=id, after=position))
        if not data:
            return
        yield data


def delete_unused_file(connection: Connection, tenant: str, id: str) -> None:
    file = files.get_file(connection, tenant, id)
    if batch_id := batch_that_reads(connection, file.id):
        message = f"The batch {batch_id} still reads this file. Cancel it, or wait for its end."
        raise RequestError(message, status=409, code="file_in_use")
    files.delete_file(connection, file.id)


def check_room(
    connection: Connection,
    tenant: str,
    retention: Retention,
    more_files: int = 0,
    more_bytes: int = 0,
) -> None:
    """Raise a 400 if the tenant has no room for so many more files and bytes."""
    file_count, size = files.room_in_use(connection, tenant)
    megabytes = retention.files_mb_per_tenant
    has_too_many = file_count + more_files > MAX_FILES_PER_TENANT
    if has_too_many or size + more_bytes > megabytes * BYTES_PER_MB:
        message = (
            f"You may keep {MAX_FILES_PER_TENANT} files, of {megabytes:g} MiB in all. Delete some."
        )
        raise RequestError(message, code="storage_full")


def time_to_keep_s(retention: Retention, wanted_s: int | None) -> int:
    longest_s = int(timedelta(days=retention.files_days).total_seconds())
    return min(longest_s, wanted_s or longest_s)
