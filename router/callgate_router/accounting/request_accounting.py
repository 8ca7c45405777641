"""The accounting of one request, from its arrival to its end."""

import os
import string
import time
from datetime import UTC, datetime
from urllib.parse import quote

from callgate_router.accounting.metrics import FallbackReason, RequestLabels
from callgate_router.accounting.router_accounting import Accounting
from callgate_router.accounting.usage_log import RequestOutcome, UsageRecord
from callgate_router.core.errors import RequestError
from callgate_router.core.events import CallOutcome, Usage
from callgate_router.tenants.caller import Caller
from callgate_router.tenants.reservation import QuotaReservation

_CLIENT_CLOSED_REQUEST = 499  # nginx's status for a client that left. It is recorded, never sent.
_NO_USAGE = Usage(0, 0, 0)

# The milestones of a request. A trace has them as events with these names.
_PROMPT_READY = "prompt ready"
_ENGINE_STARTED = "engine started"
_FIRST_TOKEN = "first token"


class RequestAccounting:
    """The record of one request in its tenant's quota, the metrics, the usage log and a trace.

    It exists from the moment that the request's tenant is known, so that every refusal is recorded.
    The request's reply calls `open`, `prompt_is_ready`, `started_on` and `step` as it gets that
    far. Whoever sees the request end calls `close`, and only the first such call counts.
    """

    def __init__(self, caller: Caller, accounting: Accounting) -> None:
        self.id = new_request_id()
        self.tenant = caller.tenant
        self.model = ""  # The configured name, once the request is known to name a model.
        self.route = ""  # The route that the request named instead, if any.
        self._reservation = QuotaReservation(accounting.quotas, caller.tenant, slot=self.id)
        self._caller = caller
        self._accounting = accounting
        self._is_open = False
        self._is_closed = False
        self._replicas: list[str] = []  # The engine replicas that have run the request.
        # All times are those of `time.monotonic`.
        self._arrived_at = time.monotonic()
        self._milestones: dict[str, float] = {}
        self._last_step_at: dict[int, float] = {}  # By the index of the choice.

    @property
    def headers(self) -> dict[str, str]:
        """The response's `request-id` and rate-limit headers, and the model behind a route.

        `x-request-id` is a different id, which the server or Serve's proxy adds.
        """
        headers = {"request-id": self.id} | self._reservation.headers
        if self.route:
            headers["x-callgate-model"] = quote(self.model, safe=string.punctuation)
        return headers

    @property
    def labels(self) -> RequestLabels:
        return RequestLabels(self.model, self.tenant.name, self.route)

    @property
    def has_started(self) -> bool:
        """Whether an engine has begun to work on the request."""
        return bool(self._replicas)

    async def check_limits(self) -> None:
        """Do early what `open` does to the tenant's quota, before the model is known."""
        await self._reservation.claim_request()

    async def open(self) -> None:
        """Count the request as open. Raise a 429 if its tenant is over a limit."""
        self.series = self._accounting.metrics.series_for(self.labels)
        self.series.open_requests.inc()
        self._is_open = True
        await self._reservation.claim_request()

    def move_to(self, model: str) -> None:
        """Count the open request as one for this model, which is about to be tried."""
        self._last_step_at.clear()
        if model != self.model:
            self.model = model
            self.series.open_requests.dec()
            self.series = self._accounting.metrics.series_for(self.labels)
            self.series.open_requests.inc()

    def count_fallback(self, target: str, reason: FallbackReason) -> None:
        series = self._accounting.metrics.series_for(self.labels._replace(model=target))
        series.fallbacks[reason].inc()

    async def prompt_is_ready(self, tokens: int) -> None:
        """Charge the prompt's tokens, or raise `RequestError`. Latencies count from here."""
        await self._reservation.claim_prompt(tokens)
        self._milestones[_PROMPT_READY] = time.monotonic()

    def started_on(self, replica: str) -> None:
        """Record that an engine replica has started to generate one of the choices."""
        if not self.has_started:
            self.series.queue_wait.observe(self._mark_milestone(_ENGINE_STARTED))
        if replica not in self._replicas:
            self._replicas.append(replica)

    def step(self, choice: int, tokens: int) -> None:
        """Time one engine step of a choice, and charge its tokens. This runs for every token."""
        now = time.monotonic()
        previous_step_at = self._last_step_at.get(choice)
        self._last_step_at[choice] = now
        if previous_step_at:
            self.series.time_between_tokens.observe(now - previous_step_at)
        elif _FIRST_TOKEN not in self._milestones:
            self.series.time_to_first_token.observe(self._mark_milestone(_FIRST_TOKEN))
        self._reservation.charge(tokens)

    def count_calls(self, outcomes: list[CallOutcome]) -> None:
        for outcome in outcomes:
            self.series.tool_calls[outcome].inc()

    async def close(self, status: int, usage: Usage = _NO_USAGE) -> None:
        """Record how the request ended, and settle its quota.

        For a stream, `status` may differ from the 200 that was sent.
        """
        if self._is_closed:
            return
        self._is_closed = True
        if not self.has_started:
            usage = _NO_USAGE  # A prompt that no engine started is not charged.
        record = self._usage_record(usage, status)
        if self.model:
            self._update_metrics(record)
        if usage_log := self._accounting.usage_log:
            usage_log.add(record)
        if tracer := self._accounting.tracer:
            tracer.add_span(
                record,
                traceparent=self._caller.traceparent,
                started_at=self._arrived_at,
                events=self._milestones,
            )
        uncached_tokens = usage.prompt_tokens - usage.cached_tokens
        await self._reservation.release(used_tokens=uncached_tokens + usage.output_tokens)

    def _mark_milestone(self, name: str) -> float:
        """Note the time of a milestone, and return the seconds since the prompt was ready."""
        now = time.monotonic()
        self._milestones[name] = now
        return now - self._milestones[_PROMPT_READY]

    def _usage_record(self, usage: Usage, status: int) -> UsageRecord:
        return UsageRecord(
            id=self.id,
            x_request_id=self._caller.x_request_id,
            time=datetime.now(UTC),
            model=self.model,
            route=self.route or None,
            tenant=self.tenant.name,
            outcome=_outcome(status),
            status=status,
            prompt_tokens=usage.prompt_tokens,
            cached_tokens=usage.cached_tokens,
            output_tokens=usage.output_tokens,
            seconds=round(time.monotonic() - self._arrived_at, 3),
            replicas=self._replicas,
        )

    def _update_metrics(self, record: UsageRecord) -> None:
        series = self._accounting.metrics.series_for(self.labels)
        if self._is_open:
            series.open_requests.dec()
        series.requests[record.outcome].inc()
        series.prompt_tokens.inc(record.prompt_tokens)
        series.cached_tokens.inc(record.cached_tokens)
        series.output_tokens.inc(record.output_tokens)


def new_request_id() -> str:
    return f"req_{os.urandom(16).hex()}"


def status_of(error: BaseException | None) -> int:
    """Return the status of a request that did not finish. With no error, its client has left."""
    if isinstance(error, RequestError):
        return error.status
    return 500 if isinstance(error, Exception) else _CLIENT_CLOSED_REQUEST


def _outcome(status: int) -> RequestOutcome:
    if status == 200:
        return "ok"
    if status == _CLIENT_CLOSED_REQUEST:
        return "cancelled"
    if status < 500:
        return "refused"
    return "failed"
