"""Captured prompts and outputs in the database, as bytes that it does not look into."""

from datetime import datetime

from sqlalchemy import Connection, delete, func, select

from callgate_router.storage.engines import upsert
from callgate_router.storage.tables import captures


def store_capture(
    connection: Connection, request_id: str, tenant: str, time: datetime, data: bytes
) -> None:
    content = {"tenant": tenant, "time": time, "data": data}
    statement = upsert(connection.dialect.name, captures).values(request_id=request_id, **content)
    connection.execute(statement.on_conflict_do_update(index_elements=["request_id"], set_=content))


def find_capture(connection: Connection, request_id: str, since: datetime) -> bytes | None:
    is_wanted = (captures.c.request_id == request_id) & (captures.c.time >= since)
    data: bytes | None = connection.scalar(select(captures.c.data).where(is_wanted))
    return data


def expire_captures(connection: Connection, before: datetime) -> None:
    connection.execute(delete(captures).where(captures.c.time < before))


def trim_captures(connection: Connection, tenant: str, max_bytes: int) -> None:
    """Delete the tenant's oldest captures, until the rest fit."""
    size_with_newer = func.sum(func.length(captures.c.data)).over(order_by=captures.c.time.desc())
    sizes = (
        select(captures.c.request_id, size_with_newer.label("size"))
        .where(captures.c.tenant == tenant)
        .subquery()
    )
    too_old = select(sizes.c.request_id).where(sizes.c.size > max_bytes)
    connection.execute(delete(captures).where(captures.c.request_id.in_(too_old)))
