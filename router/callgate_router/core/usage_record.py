"""The record of one request, as the usage log and the database have it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from callgate_router.core.cache_miss import MissReason
from callgate_router.core.events import CallOutcome

RequestOutcome = Literal["ok", "cancelled", "refused", "failed"]


class UsageRecord(Struct, frozen=True, kw_only=True, tag_field="type", tag="usage"):
    """A line of the usage log. It has no API key, and no text of the prompt or the reply.

    Operators' programs read these lines, so the fields are a public format. Logs of earlier
    releases are imported too, so a new field needs a default.
    """

    version: int = 1
    id: str
    x_request_id: str | None
    time: datetime  # When the request ended. For an open one, when it was last reported.
    tenant: str
    model: str  # Empty if the request named none that its tenant may use.
    route: str | None = None  # The route through which the request reached that model.
    outcome: Literal[RequestOutcome, "open"]  # Only the database has open requests.
    status: int
    prompt_tokens: int  # Including the cached ones.
    cached_tokens: int
    output_tokens: int
    seconds: float
    replicas: list[str]  # The engine replicas that ran the request.

    reply_id: str | None = None
    batch_id: str | None = None
    key: str | None = None  # The name of the API key.
    user: str | None = None
    cost: float | None = None
    prompt_seconds: float | None = None  # From the request's arrival until its prompt was ready.
    # These two count from the prompt being ready.
    queue_seconds: float | None = None
    first_token_seconds: float | None = None
    finish_reason: str | None = None
    error_code: str | None = None
    calls: list[CallOutcome] = []
    cache_miss: MissReason | None = None  # Why the turn before this one was not in the cache.
    missed_tokens: int | None = None
    changed_message: int | None = None
