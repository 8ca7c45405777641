"""Batches in the database, as their tenants see them. `batch_leases.py` is the routers' side."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, delete, func, insert, select, update

from callgate_router.core.errors import RequestError, not_found
from callgate_router.core.times import now
from callgate_router.storage.files import delete_file
from callgate_router.storage.paging import Page, read_page
from callgate_router.storage.tables import batches, files

EndStatus = Literal["completed", "failed", "expired", "cancelled"]
IS_ACTIVE = batches.c.status.in_(("validating", "in_progress", "cancelling"))


class Batch(Struct, frozen=True, kw_only=True):
    """A row of the table."""

    id: str
    tenant: str
    key: str | None  # The name of the key that created it.
    endpoint: str
    completion_window: str
    metadata: dict[str, str] | None
    input_file_id: str
    # These two files exist from when it starts. Each is shown when it ends, unless it is empty.
    output_file_id: str
    error_file_id: str
    keep_results_s: int
    status: Literal["validating", "in_progress", "cancelling", EndStatus] = "validating"
    errors: list[dict[str, Any]] = []  # Why it failed as a whole.
    total: int = 0
    completed: int = 0
    failed: int = 0
    created: datetime
    expires: datetime
    started: datetime | None = None
    cancel_requested: datetime | None = None
    ended: datetime | None = None
    lease: str | None = None  # A random name for its present run on one router.
    lease_ends: datetime


def add_batch(connection: Connection, batch: Batch) -> None:
    connection.execute(insert(batches).values(asdict(batch)))


def get_batch(connection: Connection, tenant: str, id: str) -> Batch:
    """Return one of the tenant's batches, or raise a 404."""
    query = select(batches).where(batches.c.tenant == tenant, batches.c.id == id)
    row = connection.execute(query).mappings().first()
    if not row:
        raise not_found("batch", id)
    return Batch(**row)


def list_batches(connection: Connection, tenant: str, page: Page) -> list[Batch]:
    return [
        Batch(**row) for row in read_page(connection, batches, batches.c.tenant == tenant, page)
    ]


def count_batches(connection: Connection, tenant: str) -> tuple[int, int]:
    """Return how many batches of the tenant have not ended, and how many it has in all."""
    query = select(func.count().filter(IS_ACTIVE), func.count()).where(batches.c.tenant == tenant)
    active, total = connection.execute(query).one()
    return active, total


def cancel_batch(connection: Connection, tenant: str, id: str) -> Batch:
    """Ask the batch's router to end it. Raise a 409 if it has ended in another way."""
    request = update(batches).where(
        batches.c.tenant == tenant, batches.c.id == id, IS_ACTIVE, batches.c.status != "cancelling"
    )
    connection.execute(request.values(status="cancelling", cancel_requested=now()))
    batch = get_batch(connection, tenant, id)
    if batch.status not in ("cancelling", "cancelled"):
        message = f"The batch cannot be cancelled, since its status is {batch.status}."
        raise RequestError(message, status=409, code="batch_has_ended")
    return batch


def batch_that_reads(connection: Connection, file_id: str) -> str | None:
    """Return the id of a batch that still needs this input file, if there is one."""
    query = select(batches.c.id).where(IS_ACTIVE, batches.c.input_file_id == file_id)
    id: str | None = connection.scalar(query.limit(1))
    return id


def expire_batches(connection: Connection, ended_before: datetime) -> None:
    connection.execute(delete(batches).where(batches.c.ended < ended_before))


def expire_one_file(connection: Connection) -> bool:
    """Delete a file that has expired and that no batch needs. Return whether there was one."""
    query = select(files.c.id).where(files.c.expires < now())
    for column in (batches.c.input_file_id, batches.c.output_file_id, batches.c.error_file_id):
        query = query.where(files.c.id.not_in(select(column).where(IS_ACTIVE)))
    id = connection.scalar(query.limit(1))
    if id:
        delete_file(connection, id)
    return bool(id)
