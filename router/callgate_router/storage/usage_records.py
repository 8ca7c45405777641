"""The records of requests in the database. Each is counted exactly once in the daily totals."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from functools import cache
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Connection, Insert, Row, bindparam, delete, insert, select

from callgate_router.core.usage_record import UsageRecord
from callgate_router.storage.engines import upsert
from callgate_router.storage.tables import daily_usage, expired_requests, requests

SUMMED = ("prompt_tokens", "cached_tokens", "output_tokens", "cost")
_GROUP = ("day", "tenant", "model", "key")
_HASH_BYTES = 8
_IDS_PER_QUERY = 5000

# These run every second, and building one costs more than running it.
_ADD_RECORDS = insert(requests)
_LOCK_RECORDS = (
    select(*requests.c["id", "time", "outcome", "tenant", "model", "key", *SUMMED])
    .where(requests.c.id.in_(bindparam("ids")))
    .with_for_update()
)
_FIND_EXPIRED = select(expired_requests.c.hashes).where(
    expired_requests.c.day.in_(bindparam("days"))
)

_Counted = UsageRecord | Row[Any]


def store_records(connection: Connection, records: Iterable[UsageRecord]) -> int:
    """Store the records that the database lacks, and return how many those are.

    A later record of a request replaces an earlier one, and the totals change by the difference.
    So a record may arrive any number of times, and in any order.
    """
    latest = {record.id: record for record in sorted(records, key=_rank)}
    stored = _lock_stored(connection, sorted(latest))
    expired = _expired_hashes(connection, {record.time.date() for record in latest.values()})
    news = [
        record
        for id, record in latest.items()
        if (_rank(record) > _rank(stored[id]) if id in stored else _hash(id) not in expired)
    ]
    if not news:
        return 0
    replaced = [stored[record.id] for record in news if record.id in stored]
    _delete(connection, [row.id for row in replaced])
    # If another transaction adds one of these meanwhile, this one fails whole, and is repeated.
    connection.execute(_ADD_RECORDS, [asdict(record) for record in news])
    _update_totals(connection, added=news, removed=replaced)
    return len(news)


def find_record(connection: Connection, id: str) -> UsageRecord | None:
    """Return the record that has this id. Of several with one `x-request-id`, the newest."""
    for column in requests.c["id", "reply_id", "x_request_id"]:
        newest = select(requests).where(column == id).order_by(requests.c.time.desc()).limit(1)
        if row := connection.execute(newest).mappings().first():
            return UsageRecord(**row)
    return None


def expire_records(connection: Connection, before: datetime) -> int:
    """Delete some of the records from before a time, and return how many. The totals stay."""
    oldest = (
        select(requests.c.id, requests.c.time)
        .where(requests.c.time < before)
        .order_by(requests.c.time)
        .limit(_IDS_PER_QUERY)
        .with_for_update(skip_locked=True)
    )
    rows = connection.execute(oldest).all()
    hashes = defaultdict[date, bytearray](bytearray)
    for row in rows:
        hashes[row.time.date()] += _hash(row.id)
    for day, of_day in hashes.items():
        connection.execute(insert(expired_requests).values(day=day, hashes=bytes(of_day)))
    _delete(connection, [row.id for row in rows])
    return len(rows)


def _rank(record: _Counted) -> tuple[bool, datetime]:
    """A router that has lost a batch may end its try of a line after another has answered it."""
    return record.outcome == "ok", record.time


def _lock_stored(connection: Connection, ids: list[str]) -> dict[str, Row[Any]]:
    stored: dict[str, Row[Any]] = {}
    for some_ids in _in_portions(ids):
        stored |= {row.id: row for row in connection.execute(_LOCK_RECORDS, {"ids": some_ids})}
    return stored


def _delete(connection: Connection, ids: list[str]) -> None:
    for some_ids in _in_portions(ids):
        connection.execute(delete(requests).where(requests.c.id.in_(some_ids)))


def _in_portions(ids: list[str]) -> list[list[str]]:
    return [ids[start : start + _IDS_PER_QUERY] for start in range(0, len(ids), _IDS_PER_QUERY)]


def _hash(id: str) -> bytes:
    return hashlib.blake2b(id.encode(), digest_size=_HASH_BYTES).digest()


def _expired_hashes(connection: Connection, days: set[date]) -> set[bytes]:
    return {
        hashes[start : start + _HASH_BYTES]
        for hashes in connection.scalars(_FIND_EXPIRED, {"days": list(days)})
        for start in range(0, len(hashes), _HASH_BYTES)
    }


def _update_totals(
    connection: Connection, added: Sequence[_Counted], removed: Sequence[_Counted]
) -> None:
    changes = defaultdict[tuple[date, str, str, str], Counter[str]](Counter)
    for sign, records in ((1, added), (-1, removed)):
        for record in records:
            change = changes[record.time.date(), record.tenant, record.model, record.key or ""]
            change["requests"] += sign
            for name in SUMMED:
                change[name] += sign * (getattr(record, name) or 0)
    # All routers lock the rows in the same order, so that no two wait for each other.
    rows = [dict(zip(_GROUP, group, strict=True)) | changes[group] for group in sorted(changes)]
    connection.execute(_add_to_totals(connection.dialect.name), rows)


@cache
def _add_to_totals(dialect: str) -> Insert:
    statement = upsert(dialect, daily_usage)
    sums = {name: daily_usage.c[name] + statement.excluded[name] for name in ("requests", *SUMMED)}
    return statement.on_conflict_do_update(index_elements=_GROUP, set_=sums)
