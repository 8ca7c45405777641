"""Answering what happened to one request."""

from datetime import timedelta

from msgspec.structs import replace
from sqlalchemy import Connection

from callgate_router.accounting.capture import Capture
from callgate_router.core.errors import not_found
from callgate_router.core.times import now
from callgate_router.core.usage_record import UsageRecord
from callgate_router.service.router import Router
from callgate_router.storage.usage_records import find_record

_LOST_AFTER = timedelta(seconds=30)  # Without a report from the router of an open request.


async def inspect_request(router: Router, id: str) -> tuple[UsageRecord, Capture | None]:
    """Return the record of a request, by any of its ids, and any capture of it."""

    def find(connection: Connection) -> tuple[UsageRecord, Capture | None]:
        record = find_record(connection, id.strip())
        if not record:
            advice = (
                "Give the header `request-id`, or the `id` of the reply. A request is recorded "
                f"within seconds, and kept for {router.config.retention.requests_days:g} days."
            )
            raise not_found("request", id, advice)
        return record, router.accounting.captures.find(connection, record.id)

    await router.accounting.flush()
    record, capture = await router.database.lane_for_admins().read(find)
    if record.outcome == "open" and now() - record.time > _LOST_AFTER:
        record = replace(record, outcome="failed", status=500, error_code="router_lost")
    return record, capture
