"""Sums of usage over a span of time.

Whole days come from the daily totals. Only a day that the span cuts needs its single records.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Date, Select, func, literal, select, union_all

from callgate_router.core.errors import too_large
from callgate_router.core.times import now, start_of
from callgate_router.storage.tables import daily_usage, expired_requests, requests
from callgate_router.storage.usage_records import SUMMED

GROUPS = ("tenant", "model", "key", "day")
FIGURES = ("requests", *SUMMED)
MAX_ROWS = 100_000
_DAY = timedelta(days=1)
_COST_DIGITS = 9  # Further digits are only the noise of adding floats.


@dataclass(frozen=True)
class UsageQuery:
    """The requests that ended from `since` on, and before `until`, summed `by` some `GROUPS`."""

    by: tuple[str, ...]
    since: datetime
    until: datetime | None = None
    tenant: str | None = None


def usage_report(connection: Connection, query: UsageQuery) -> list[dict[str, Any]]:
    """Return a row for each group that has requests, in order."""
    parts = union_all(*_parts(connection, query)).subquery()
    groups = [parts.c[name] for name in query.by]
    sums = [func.sum(parts.c[name]).label(name) for name in FIGURES]
    statement = select(*groups, *sums).group_by(*groups).order_by(*groups)
    rows = connection.execute(statement.limit(MAX_ROWS + 1)).mappings().all()
    if len(rows) > MAX_ROWS:
        raise too_large(f"The answer has over {MAX_ROWS} rows. Ask for a shorter time.", "since")
    return [
        {name: row[name] or (None if name == "key" else "") for name in query.by}
        | {name: int(row[name]) for name in FIGURES}
        | {"cost": round(row["cost"] or 0, _COST_DIGITS) or 0.0}
        for row in rows
        if row["requests"]
    ]


def spending_since(
    connection: Connection, first_day: date, tenants: Collection[str]
) -> list[tuple[str, date, int, float]]:
    """Return each tenant's tokens and cost on each day from `first_day` on."""
    totals = daily_usage.c
    tokens = func.sum(totals.prompt_tokens + totals.output_tokens)
    query = (
        select(totals.tenant, totals.day, tokens, func.sum(totals.cost))
        .where(totals.day >= first_day, totals.tenant.in_(tenants))
        .group_by(totals.tenant, totals.day)
        .order_by(totals.tenant, totals.day)
    )
    return [(name, day, int(used), cost) for name, day, used, cost in connection.execute(query)]


def _parts(connection: Connection, query: UsageQuery) -> list[Select[Any]]:
    """A day whose records have begun to expire counts whole, as only its total is left."""
    since = query.since
    until = query.until if query.until and query.until < now() else None
    cut_days = {each.date() for each in (since, until) if each and each != start_of(each.date())}
    expiring = select(expired_requests.c.day).where(expired_requests.c.day.in_(cut_days))
    cut_days -= set(connection.scalars(expiring.distinct()))

    totals = daily_usage.c
    whole_days = select(*(totals[name] for name in (*GROUPS, *FIGURES))).where(
        totals.day >= since.date(), totals.day.not_in(cut_days), *_of_tenant(totals.tenant, query)
    )
    if until:
        whole_days = whole_days.where(totals.day <= (until - timedelta.resolution).date())
    parts = [whole_days]
    for day in cut_days:
        start, end = start_of(day), start_of(day) + _DAY
        parts.append(_part_of_day(query, day, max(start, since), min(end, until or end)))
    return parts


def _part_of_day(query: UsageQuery, day: date, start: datetime, end: datetime) -> Select[Any]:
    record = requests.c
    return (
        select(
            record.tenant,
            record.model,
            func.coalesce(record["key"], "").label("key"),
            literal(day, Date).label("day"),
            func.count().label("requests"),
            *(func.sum(record[name]).label(name) for name in SUMMED),
        )
        .where(record.time >= start, record.time < end, *_of_tenant(record.tenant, query))
        .group_by(record.tenant, record.model, record["key"])
    )


def _of_tenant(column: ColumnElement[str], query: UsageQuery) -> list[ColumnElement[bool]]:
    return [] if query.tenant is None else [column == query.tenant]
