"""How routers share out batches, and record their results.

A batch is run by the one router that has its lease. That router renews the lease whenever it saves
results. If it stops doing so, another takes the batch over, and runs the lines that have no result.
Every change first checks the lease, so a router that was only slow can add no second answer.
"""

import os
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, select, update

from callgate_router.core.times import now
from callgate_router.storage.batches import IS_ACTIVE, Batch, EndStatus
from callgate_router.storage.files import File, add_file, add_parts, delete_file, publish_file
from callgate_router.storage.tables import batches, file_parts, files

LEASE = timedelta(seconds=10)


class LeaseLost(Exception):
    """Another router has taken the batch over, or the batch has ended."""


class LineResult(NamedTuple):
    """The answer to one input line, as a line of the output file or of the error file."""

    is_success: bool
    text: bytes


def unclaimed_batches(connection: Connection) -> list[Batch]:
    """Return the batches that no router runs, the oldest first."""
    query = select(batches).where(IS_ACTIVE, batches.c.lease_ends <= now()).order_by(batches.c.id)
    return [Batch(**row) for row in connection.execute(query).mappings()]


def claim_batch(connection: Connection, id: str) -> Batch | None:
    """Take a batch's lease, unless another router was quicker."""
    is_free = IS_ACTIVE & (batches.c.lease_ends <= now())
    return _update(connection, id, is_free, lease=os.urandom(8).hex(), lease_ends=now() + LEASE)


def release_batch(connection: Connection, batch: Batch) -> None:
    _change(connection, batch, lease=None, lease_ends=now())


def start_batch(connection: Connection, batch: Batch, total: int) -> Batch:
    """Note that the input is valid, and create the files of results, unless that has been done."""
    batch = _renew(connection, batch)
    if batch.started or batch.status != "validating":
        return batch
    for id, kind in ((batch.output_file_id, "output"), (batch.error_file_id, "error")):
        file = File(
            id=id,
            tenant=batch.tenant,
            filename=f"{batch.id}_{kind}.jsonl",
            purpose="batch_output",
            bytes=0,
            created=now(),
            expires=batch.expires,
        )
        add_file(connection, file)
    return _change(connection, batch, status="in_progress", started=now(), total=total)


def answered_lines(
    connection: Connection, batch: Batch, among: list[int] | None = None
) -> set[int]:
    query = select(file_parts.c.position).where(
        file_parts.c.file_id.in_((batch.output_file_id, batch.error_file_id))
    )
    if among:
        query = query.where(file_parts.c.position.in_(among))
    return set(connection.scalars(query))


def save_results(connection: Connection, batch: Batch, results: dict[int, LineResult]) -> Batch:
    """Renew the lease, and add results by their lines' numbers. Return the batch as it is now."""
    batch = _renew(connection, batch)
    if not results:
        return batch
    saved_before = answered_lines(connection, batch, among=list(results))
    counts = []
    for file_id, is_success in ((batch.output_file_id, True), (batch.error_file_id, False)):
        parts = {
            line: result.text
            for line, result in results.items()
            if result.is_success == is_success and line not in saved_before
        }
        counts.append(len(parts))
        if parts:
            add_parts(connection, file_id, parts)
            size = files.c.bytes + sum(map(len, parts.values()))
            connection.execute(update(files).where(files.c.id == file_id).values(bytes=size))
    completed, failed = counts
    return _change(
        connection, batch, completed=batch.completed + completed, failed=batch.failed + failed
    )


def end_batch(
    connection: Connection, batch: Batch, status: EndStatus, errors: list[dict[str, Any]]
) -> None:
    """End the batch, and show its tenant the results."""
    if _renew(connection, batch).status == "cancelling":
        status = "cancelled"
    batch = _change(connection, batch, status=status, errors=errors, ended=now(), lease=None)
    expires = now() + timedelta(seconds=batch.keep_results_s)
    for id, lines in ((batch.output_file_id, batch.completed), (batch.error_file_id, batch.failed)):
        if lines:
            publish_file(connection, id, expires)
        else:
            delete_file(connection, id)


def _renew(connection: Connection, batch: Batch) -> Batch:
    return _change(connection, batch, lease_ends=now() + LEASE)


def _change(connection: Connection, batch: Batch, **values: object) -> Batch:
    changed = _update(connection, batch.id, batches.c.lease == batch.lease, **values)
    if not changed:
        raise LeaseLost
    return changed


def _update(
    connection: Connection, id: str, condition: ColumnElement[bool], **values: object
) -> Batch | None:
    """Change a batch if it meets the condition, and return it then. Old SQLites lack RETURNING."""
    has_id = batches.c.id == id
    if not connection.execute(update(batches).where(has_id, condition).values(values)).rowcount:
        return None
    return Batch(**connection.execute(select(batches).where(has_id)).mappings().one())
