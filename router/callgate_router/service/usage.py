"""Answering who used what, and importing usage logs."""

import asyncio
from collections.abc import Mapping
from datetime import date, datetime
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from callgate_parsers.core.spelling import suggest
from callgate_router.apis.serializer import Json
from callgate_router.core.errors import RequestError, too_large
from callgate_router.core.events import Usage
from callgate_router.core.times import YEARS, parse_past_time, start_of
from callgate_router.core.usage_record import UsageRecord
from callgate_router.models.catalog import Catalog
from callgate_router.service.router import Router
from callgate_router.storage.usage_records import store_records
from callgate_router.storage.usage_reports import GROUPS, UsageQuery, usage_report
from callgate_router.tenants.tenant import Tenant

MAX_IMPORTED_LINES = 5000  # In one request.
_DEFAULT_GROUPS = "tenant,model"
_MAX_NAME_BYTES = 600  # The database indexes these.
_MAX_FIGURE = 10**12


class ImportResult(Struct):
    """What became of the lines of a usage log."""

    imported: int = 0
    already_there: int = 0
    invalid: dict[int, str] = {}  # What is wrong, by the line's number from 1.


async def report_usage(router: Router, params: Mapping[str, str], tenant: Tenant | None) -> Json:
    """Answer a URL's query. A `tenant` sees only its own usage, and an admin everyone's."""
    since = _read_time(params, "since")
    query = UsageQuery(
        by=_read_groups(params.get("by", _DEFAULT_GROUPS)),
        since=since or start_of(date(YEARS.start, 1, 1)),
        until=_read_time(params, "until"),
        tenant=tenant.name if tenant else params.get("tenant") or None,
    )
    if query.until and query.until < query.since:
        raise RequestError("`until` lies before `since`.", "until")
    await router.accounting.records.flush()
    database = router.database
    lane = database.lane_for_tenant(tenant.name) if tenant else database.lane_for_admins()
    rows = await lane.read(partial(usage_report, query=query))
    return {"object": "list", "since": since, "until": query.until, "by": query.by, "data": rows}


async def import_usage(router: Router, lines: bytes) -> ImportResult:
    """Add a usage log's records to the database. A bad line does not keep the others out."""
    router.database.require()
    if lines.count(b"\n") > MAX_IMPORTED_LINES:
        raise too_large(f"Send at most {MAX_IMPORTED_LINES} lines at a time.", status=413)
    records, invalid = await asyncio.to_thread(_read_records, lines, router.catalog)
    lane = router.database.lane_for_admins()
    imported = await lane.write(partial(store_records, records=records))
    return ImportResult(imported, already_there=len(records) - imported, invalid=invalid)


def _read_time(params: Mapping[str, str], name: str) -> datetime | None:
    try:
        return parse_past_time(params[name]) if params.get(name) else None
    except ValueError as error:
        raise RequestError(f"`{name}` {error}, or a time ago such as 7d or 12h.", name) from None


def _read_groups(text: str) -> tuple[str, ...]:
    groups = tuple(dict.fromkeys(text.lower().replace(",", " ").split()))
    for group in groups:
        if group not in GROUPS:
            hint = suggest(group[:20], GROUPS) or "."
            raise RequestError(
                f"`by` takes {', '.join(GROUPS)}, and not {group[:20]!r}{hint}", "by"
            )
    return groups


def _read_records(lines: bytes, catalog: Catalog) -> tuple[list[UsageRecord], dict[int, str]]:
    records, invalid = [], {}
    for number, line in enumerate(lines.split(b"\n"), 1):
        try:
            if line.strip():
                records.append(_with_cost(_read_record(line), catalog))
        except (ValueError, RecursionError) as error:
            invalid[number] = str(error)[:200]
    return records, invalid


def _read_record(line: bytes) -> UsageRecord:
    record = msgspec.json.decode(line, type=UsageRecord)
    if record.version != 1:
        raise ValueError(f"its version is {record.version}, and this Callgate reads only 1")
    names = (
        record.id,
        record.tenant,
        record.model,
        record.key,
        record.reply_id,
        record.x_request_id,
    )
    if any(len(name.encode()) > _MAX_NAME_BYTES or "\0" in name for name in names if name):
        raise ValueError(f"it has a name with a NUL, or of more than {_MAX_NAME_BYTES} bytes")
    figures = (record.prompt_tokens, record.cached_tokens, record.output_tokens, record.cost or 0)
    if not (0 <= record.status < 1000 and all(0 <= each <= _MAX_FIGURE for each in figures)):
        raise ValueError("it has a number that is negative or too large")
    try:
        return replace(record, time=parse_past_time(record.time.isoformat()))  # In UTC.
    except ValueError as error:
        raise ValueError(f"its time {error}") from None


def _with_cost(record: UsageRecord, catalog: Catalog) -> UsageRecord:
    """A record from before there were prices gets its model's price of today."""
    if record.cost is not None or record.model not in catalog.names:
        return record
    version = catalog.main_model(record.model).current
    usage = Usage(record.prompt_tokens, record.cached_tokens, record.output_tokens)
    return replace(record, cost=version.model.config.price.cost_of(usage)) if version else record
