"""The API keys that admins have issued, in the database. Only their digests are there."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, func, insert, select, update

from callgate_router.core.times import now
from callgate_router.storage.tables import issued_keys

_COUNT_CHANGES = select(func.count() + func.count(issued_keys.c.revoked))


class IssuedKey(Struct, frozen=True, kw_only=True):
    """A row of the table. None is ever deleted, so that it stays known who did what."""

    id: str
    digest: str
    tenant: str
    name: str
    created: datetime
    created_by: str  # The name of the admin's key.
    expires: datetime | None = None
    revoked: datetime | None = None
    revoked_by: str | None = None


def add_key(connection: Connection, key: IssuedKey) -> None:
    connection.execute(insert(issued_keys).values(asdict(key)))


def list_keys(connection: Connection) -> list[IssuedKey]:
    rows = connection.execute(select(issued_keys).order_by(issued_keys.c.created)).mappings()
    return [IssuedKey(**row) for row in rows]


def revoke_key(connection: Connection, id: str, admin: str) -> IssuedKey | None:
    """Revoke a key unless that has been done, and return it if it exists."""
    is_this_key = issued_keys.c.id == id
    revocation = update(issued_keys).where(is_this_key, issued_keys.c.revoked.is_(None))
    connection.execute(revocation.values(revoked=now(), revoked_by=admin))
    row = connection.execute(select(issued_keys).where(is_this_key)).mappings().first()
    return IssuedKey(**row) if row else None


def count_key_changes(connection: Connection) -> int:
    """Return a number that grows whenever a key is issued or revoked."""
    return connection.execute(_COUNT_CHANGES).scalar_one()
