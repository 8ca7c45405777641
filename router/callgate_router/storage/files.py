"""Tenants' files in the database, where every router can read them a part at a time."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from callgate_router.core.errors import not_found
from callgate_router.core.times import now
from callgate_router.storage.paging import Page, ordered_id, read_page
from callgate_router.storage.tables import file_parts, files

PART_BYTES = 2**20
_PARTS_PER_READ = 2000


class File(Struct, frozen=True, kw_only=True):
    """A row of the table."""

    id: str
    tenant: str
    filename: str
    purpose: str
    bytes: int
    created: datetime
    expires: datetime
    is_whole: bool = False


def new_file_id() -> str:
    return ordered_id("file-")


def add_file(connection: Connection, file: File) -> None:
    connection.execute(insert(files).values(asdict(file)))


def add_parts(connection: Connection, file_id: str, parts: dict[int, bytes]) -> None:
    """Add parts by their positions. The file's `bytes` are left to the caller."""
    rows = [{"file_id": file_id, "position": at, "data": data} for at, data in parts.items()]
    connection.execute(insert(file_parts), rows)


def publish_file(connection: Connection, id: str, expires: datetime) -> None:
    connection.execute(update(files).where(files.c.id == id).values(is_whole=True, expires=expires))


def get_file(connection: Connection, tenant: str, id: str) -> File:
    """Return a file that the tenant can see, or raise a 404."""
    query = select(files).where(_is_visible_to(tenant), files.c.id == id)
    row = connection.execute(query).mappings().first()
    if not row:
        raise not_found("file", id)
    return File(**row)


def list_files(connection: Connection, tenant: str, purpose: str | None, page: Page) -> list[File]:
    is_listed = _is_visible_to(tenant)
    if purpose:
        is_listed &= files.c.purpose == purpose
    return [File(**row) for row in read_page(connection, files, is_listed, page)]


def room_in_use(connection: Connection, tenant: str) -> tuple[int, int]:
    """Return how many files a tenant has, whole or not, and their bytes."""
    query = select(func.count(), func.coalesce(func.sum(files.c.bytes), 0))
    count, size = connection.execute(query.where(files.c.tenant == tenant)).one()
    return count, int(size)


def read_parts(connection: Connection, file_id: str, after: int) -> tuple[bytes, int]:
    """Return about `PART_BYTES` from after a position, and their last position. At the end, b""."""
    following = (file_parts.c.file_id == file_id) & (file_parts.c.position > after)
    sizes = select(file_parts.c.position, func.length(file_parts.c.data)).where(following)
    last, total = after, 0
    for position, size in connection.execute(
        sizes.order_by(file_parts.c.position).limit(_PARTS_PER_READ)
    ).all():
        last, total = position, total + size
        if total >= PART_BYTES:
            break
    parts = select(file_parts.c.data).where(following, file_parts.c.position <= last)
    return b"".join(connection.scalars(parts.order_by(file_parts.c.position))), last


def delete_file(connection: Connection, id: str) -> None:
    connection.execute(delete(files).where(files.c.id == id))
    connection.execute(delete(file_parts).where(file_parts.c.file_id == id))


def _is_visible_to(tenant: str) -> ColumnElement[bool]:
    return (files.c.tenant == tenant) & files.c.is_whole & (files.c.expires > now())
