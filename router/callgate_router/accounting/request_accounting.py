"""The accounting of one request, from its arrival to its end."""

import os
import string
import time
from collections.abc import Callable
from urllib.parse import quote

from msgspec.structs import replace

from callgate_router.accounting.capture_store import PendingCapture
from callgate_router.accounting.endings import FINISHED, Ending
from callgate_router.accounting.histogram import HistogramSeries
from callgate_router.accounting.metrics import FallbackReason, RequestLabels
from callgate_router.accounting.router_accounting import Accounting
from callgate_router.accounting.step_meter import StepMeter
from callgate_router.config.price import Price
from callgate_router.core.cache_miss import MissReason
from callgate_router.core.events import FINISH_REASONS, CallOutcome, Finish, Usage
from callgate_router.core.times import now
from callgate_router.core.usage_record import UsageRecord
from callgate_router.tenants.budget import Spending
from callgate_router.tenants.budget_ledger import BudgetCharge
from callgate_router.tenants.caller import Caller
from callgate_router.tenants.reservation import QuotaReservation

REPORT_EVERY_S = 3  # For a request that is still open. A router that is killed loses no more.
_MAX_USER_LENGTH = 256
_MAX_RECORDED_CALLS = 256
_NO_USAGE = Usage(0, 0, 0)
_NO_PRICE = Price()

# The milestones of a request. A trace has them as events with these names.
_PROMPT_READY = "prompt ready"
_ENGINE_STARTED = "engine started"
_FIRST_TOKEN = "first token"


class RequestAccounting:
    """The record of one request in its tenant's limits, the metrics, the usage and a trace.

    It exists from the moment that the request's tenant is known, so that every refusal is recorded.
    The request's reply calls `open`, `prompt_is_ready` and `started_on` as it gets that far.
    Whoever sees the request end calls `close`, and only the first such call counts.
    """

    def __init__(self, caller: Caller, accounting: Accounting) -> None:
        self.id = caller.batch_line.request_id if caller.batch_line else new_request_id()
        self.tenant = caller.tenant
        self.session = caller.session
        self.model = ""  # The configured name, once the request is known to name a model.
        self.route = ""  # The route that the request named instead, if any.
        self.reply_id: str | None = None
        self.user: str | None = None
        self.capture: PendingCapture | None = None
        self.last_replica = ""
        self.block_tokens = 0  # Those of that replica's cache.
        self._budget_charge = BudgetCharge(accounting.budgets, caller.tenant)
        self._reservation = QuotaReservation(accounting.quotas, caller.tenant, slot=self.id)
        self._caller = caller
        self._accounting = accounting
        self._is_open = False
        self._is_closed = False
        self._replicas: list[str] = []  # The engine replicas that have run the request.
        self._price = _NO_PRICE
        self._usage_so_far: Callable[[], Usage] | None = None
        self._finish_reason: str | None = None
        self._calls: list[CallOutcome] = []
        self._cache_miss: MissReason | None = None
        self._missed_tokens: int | None = None
        self._changed_message: int | None = None
        # All times are those of `time.monotonic`.
        self._arrived_at = self._reported_at = time.monotonic()
        self._milestones: dict[str, float] = {}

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
        self._budget_charge.check()
        await self._reservation.claim_request()

    def move_to(self, model: str) -> None:
        """Count the open request as one for this model, which is about to be tried."""
        if model != self.model:
            self.model = model
            self.series.open_requests.dec()
            self.series = self._accounting.metrics.series_for(self.labels)
            self.series.open_requests.inc()

    def count_fallback(self, target: str, reason: FallbackReason) -> None:
        series = self._accounting.metrics.series_for(self.labels._replace(model=target))
        series.fallbacks[reason].inc()

    async def prompt_is_ready(self, usage_so_far: Callable[[], Usage], price: Price) -> None:
        """Charge the prompt's tokens, or raise `RequestError`. Latencies count from here."""
        self._usage_so_far = usage_so_far
        self._price = price
        usage = usage_so_far()
        await self._reservation.claim_prompt(usage.prompt_tokens)
        await self._budget_charge.claim(self._spending(usage))
        self._milestones[_PROMPT_READY] = time.monotonic()
        if not (self._is_closed or self._caller.batch_line):  # A line that is lost runs again.
            self._accounting.records.open_requests.add(self)

    def started_on(self, replica: str, block_tokens: int) -> None:
        """Record that an engine replica has started to generate one of the choices."""
        if not self.has_started:
            self._mark_milestone(_ENGINE_STARTED, self.series.queue_wait)
        if replica not in self._replicas:
            self._replicas.append(replica)
        self.last_replica, self.block_tokens = replica, block_tokens

    def new_step_meter(self) -> StepMeter:
        """Return the meter for one choice on the model that is being tried."""
        return StepMeter(
            gaps=self.series.time_between_tokens,
            on_first_step=self._note_first_token,
            charge=self._reservation.charge if self.tenant.limits.tokens_per_minute else None,
        )

    def choice_finished(self, finish: Finish, calls: list[CallOutcome]) -> None:
        """Of several choices, the record has the first one's reason, and the calls of all."""
        self._finish_reason = self._finish_reason or FINISH_REASONS[finish.reason]
        self._calls += calls[: _MAX_RECORDED_CALLS - len(self._calls)]
        for outcome in calls:
            self.series.tool_calls[outcome].inc()

    def missed_cache(self, reason: MissReason, tokens: int, message: int | None) -> None:
        self._cache_miss, self._missed_tokens, self._changed_message = reason, tokens, message
        self.series.cache_misses[reason].inc()
        self.series.cache_missed_tokens[reason].inc(tokens)

    async def report(self) -> UsageRecord | None:
        """Return a record of the open request so far, if one is due.

        It must have no more than the last record will, since budgets never follow the database
        down. So it has no cost until it is known how much of the prompt was cached.
        """
        if not self._usage_so_far or time.monotonic() - self._reported_at < REPORT_EVERY_S:
            return None
        self._reported_at = time.monotonic()
        usage = self._usage_so_far() if self.has_started else _NO_USAGE
        record = replace(self._usage_record(usage, FINISHED), outcome="open")
        if _FIRST_TOKEN not in self._milestones:
            return replace(record, cost=0)
        await self._budget_charge.settle(self._spending(usage))
        return record

    async def close(self, ending: Ending, usage: Usage = _NO_USAGE) -> None:
        """Record how the request ended, and settle its quota and its budgets."""
        if self._is_closed:
            return
        self._is_closed = True
        self._accounting.records.open_requests.discard(self)
        self._usage_so_far = None  # It would keep the reply in a reference cycle.
        # A prompt that no engine started is not charged. Nor is a batch's line that has no answer.
        if not self.has_started or (self._caller.batch_line and ending != FINISHED):
            usage = _NO_USAGE
        record = self._usage_record(usage, ending)
        if self.model:
            self._update_metrics(ending, usage)
        self._accounting.add_record(record)
        if self.capture:
            self._accounting.captures.add(record, self.capture)
        if tracer := self._accounting.tracer:
            tracer.add_span(
                record,
                traceparent=self._caller.traceparent,
                started_at=self._arrived_at,
                events=self._milestones,
            )
        uncached_tokens = usage.prompt_tokens - usage.cached_tokens
        try:
            await self._budget_charge.settle(self._spending(usage))
        finally:
            await self._reservation.release(used_tokens=uncached_tokens + usage.output_tokens)

    def _spending(self, usage: Usage) -> Spending:
        return Spending(usage.prompt_tokens + usage.output_tokens, self._price.cost_of(usage))

    def _note_first_token(self) -> None:
        if _FIRST_TOKEN not in self._milestones:
            self._mark_milestone(_FIRST_TOKEN, self.series.time_to_first_token)

    def _mark_milestone(self, name: str, waits: HistogramSeries) -> None:
        """A batch is meant to wait, so its waits stay out of the metrics that alerts watch."""
        self._milestones[name] = time.monotonic()
        if not self.tenant.in_background:
            waits.observe(self._milestones[name] - self._milestones[_PROMPT_READY])

    def _seconds_between(self, start: float | None, milestone: str) -> float | None:
        end = self._milestones.get(milestone)
        return round(max(0, end - start), 4) if start and end else None

    def _usage_record(self, usage: Usage, ending: Ending) -> UsageRecord:
        caller = self._caller
        ready_at = self._milestones.get(_PROMPT_READY)
        return UsageRecord(
            id=self.id,
            x_request_id=caller.x_request_id,
            time=now(),
            model=self.model,
            route=self.route or None,
            tenant=self.tenant.name,
            outcome=ending.outcome,
            status=ending.status,
            prompt_tokens=usage.prompt_tokens,
            cached_tokens=usage.cached_tokens,
            output_tokens=usage.output_tokens,
            seconds=round(time.monotonic() - self._arrived_at, 3),
            replicas=self._replicas,
            reply_id=self.reply_id,
            batch_id=caller.batch_line.batch_id if caller.batch_line else None,
            key=caller.key_name,
            user=self.user and self.user[:_MAX_USER_LENGTH],
            cost=round(self._price.cost_of(usage), 12),
            prompt_seconds=self._seconds_between(self._arrived_at, _PROMPT_READY),
            queue_seconds=self._seconds_between(ready_at, _ENGINE_STARTED),
            first_token_seconds=self._seconds_between(ready_at, _FIRST_TOKEN),
            finish_reason=self._finish_reason,
            error_code=ending.error_code,
            calls=self._calls,
            cache_miss=self._cache_miss,
            missed_tokens=self._missed_tokens,
            changed_message=self._changed_message,
        )

    def _update_metrics(self, ending: Ending, usage: Usage) -> None:
        series = self._accounting.metrics.series_for(self.labels)
        if self._is_open:
            series.open_requests.dec()
        series.requests[ending.outcome].inc()
        series.prompt_tokens.inc(usage.prompt_tokens)
        series.cached_tokens.inc(usage.cached_tokens)
        series.output_tokens.inc(usage.output_tokens)


def new_request_id() -> str:
    return f"req_{os.urandom(16).hex()}"
