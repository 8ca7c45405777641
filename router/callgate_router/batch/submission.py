"""Creating a batch. Its input is read later, by whichever router takes it."""

from datetime import timedelta
from typing import Annotated, Literal

from msgspec import Meta, Struct
from sqlalchemy import Connection

from callgate_router.batch.files import check_room, time_to_keep_s
from callgate_router.config.database import Retention
from callgate_router.core.errors import RequestError
from callgate_router.core.times import now, parse_duration
from callgate_router.service.endpoints import ENDPOINTS
from callgate_router.storage.batches import Batch, add_batch, count_batches
from callgate_router.storage.files import get_file, new_file_id
from callgate_router.storage.paging import ordered_id
from callgate_router.tenants.caller import Caller
from callgate_router.tenants.reservation import rate_limit_error

MAX_ACTIVE_BATCHES = 100  # These two are for each tenant.
MAX_KEPT_BATCHES = 100_000
_LONGEST_WINDOW = timedelta(days=7)

_Metadata = Annotated[
    dict[Annotated[str, Meta(max_length=64)], Annotated[str, Meta(max_length=512)]],
    Meta(max_length=16),
]


class ExpiresAfter(Struct):
    """How long a file is to be kept."""

    seconds: Annotated[int, Meta(ge=1)]
    anchor: Literal["created_at"] = "created_at"


class BatchBody(Struct):
    """The body of `POST /v1/batches`."""

    input_file_id: Annotated[str, Meta(max_length=100)]
    endpoint: Annotated[str, Meta(max_length=100)]
    completion_window: Annotated[str, Meta(max_length=100)] = "24h"
    metadata: _Metadata | None = None
    output_expires_after: ExpiresAfter | None = None


def create_batch(
    connection: Connection, caller: Caller, body: BatchBody, retention: Retention
) -> Batch:
    tenant = caller.tenant.name
    if body.endpoint not in ENDPOINTS:
        raise RequestError(f"`endpoint` must be one of {', '.join(ENDPOINTS)}.", "endpoint")
    window = parse_duration(body.completion_window)
    if not window or window > _LONGEST_WINDOW:
        message = "`completion_window` must be a time such as 24h or 30m, and at most 7d."
        raise RequestError(message, "completion_window")
    if get_file(connection, tenant, body.input_file_id).purpose != "batch":
        raise RequestError("The input file must have the purpose `batch`.", "input_file_id")
    active, kept = count_batches(connection, tenant)
    if active >= MAX_ACTIVE_BATCHES:
        raise rate_limit_error(f"{MAX_ACTIVE_BATCHES} unfinished batches", wait_s=60)
    if kept >= MAX_KEPT_BATCHES:
        raise rate_limit_error(f"{MAX_KEPT_BATCHES} batches in {retention.files_days:g} days", 3600)
    check_room(connection, tenant, retention, more_files=2)  # For its output and its errors.
    keep_s = body.output_expires_after.seconds if body.output_expires_after else None
    created = now()
    batch = Batch(
        id=ordered_id("batch_"),
        tenant=tenant,
        key=caller.key_name,
        endpoint=body.endpoint,
        completion_window=body.completion_window,
        metadata=body.metadata,
        input_file_id=body.input_file_id,
        output_file_id=new_file_id(),
        error_file_id=new_file_id(),
        keep_results_s=time_to_keep_s(retention, keep_s),
        created=created,
        expires=created + window,
        lease_ends=created,
    )
    add_batch(connection, batch)
    return batch
