"""One request's passage, as others are to see it: in its tenant's quota, the metrics, the usage log and a trace."""

import os
import time
from datetime import UTC, datetime

from callgate_router.books import Books
from callgate_router.caller import Caller
from callgate_router.errors import RequestError
from callgate_router.events import Usage
from callgate_router.replies.calls import CallOutcome
from callgate_router.tenants.allowance import Allowance
from callgate_router.tenants.usage_log import Outcome, UsageRecord

_CLIENT_LEFT = 499


class Ticket:
    def __init__(self, caller: Caller, model: str, books: Books) -> None:
        self.id = f"req_{os.urandom(16).hex()}"
        self.allowance = Allowance(books.quotas, caller.tenant, self.id)
        self._caller = caller
        self._model = model
        self._books = books
        self._replicas: list[str] = []
        self._last_steps: dict[int, float] = {}
        self._moments = {"opened": time.monotonic()}

    @property
    def headers(self) -> dict[str, str]:
        """The server, or the proxy, adds `x-request-id`."""
        return {"request-id": self.id} | self.allowance.headers

    async def open(self) -> None:
        self.series = self._books.metrics.of(self._model, self._caller.tenant.name)
        self.series.running.inc()
        await self.allowance.enter()

    async def prompt_is_ready(self, tokens: int) -> None:
        await self.allowance.reserve(tokens)
        self._moments["prompt ready"] = time.monotonic()

    def started_on(self, replica: str) -> None:
        if not self._replicas:
            self.series.queue_wait.observe(self._reach("engine started"))
        if replica not in self._replicas:
            self._replicas.append(replica)

    def step(self, choice: int, tokens: int) -> None:
        before, self._last_steps[choice] = self._last_steps.get(choice), (now := time.monotonic())
        if before:
            self.series.between_tokens.observe(now - before)
        elif "first token" not in self._moments:
            self.series.first_token.observe(self._reach("first token"))
        self.allowance.charge(tokens)

    async def close(self, usage: Usage, calls: list[CallOutcome], finished: bool, error: RequestError | None) -> None:
        """A prompt that no engine started is not charged."""
        usage = usage if self._replicas else Usage(0, 0, 0)
        record = self._record(usage, 200 if finished else error.status if error else _CLIENT_LEFT)
        self._count(record, calls)
        if log := self._books.usage_log:
            log.add(record)
        if tracer := self._books.tracer:
            tracer.add(record, self._caller.traceparent, self._moments)
        await self.allowance.leave(usage.prompt_tokens - usage.cached_tokens + usage.output_tokens)

    def _reach(self, moment: str) -> float:
        self._moments[moment] = time.monotonic()
        return self._moments[moment] - self._moments["prompt ready"]

    def _record(self, usage: Usage, status: int) -> UsageRecord:
        return UsageRecord(
            id=self.id,
            x_request_id=self._caller.x_request_id,
            time=datetime.now(UTC),
            model=self._model,
            tenant=self._caller.tenant.name,
            outcome=_outcome(status),
            status=status,
            prompt_tokens=usage.prompt_tokens,
            cached_tokens=usage.cached_tokens,
            output_tokens=usage.output_tokens,
            seconds=round(time.monotonic() - self._moments["opened"], 3),
            replicas=self._replicas,
        )

    def _count(self, record: UsageRecord, calls: list[CallOutcome]) -> None:
        series = self.series
        series.running.dec()
        series.requests[record.outcome].inc()
        series.prompt.inc(record.prompt_tokens)
        series.cached.inc(record.cached_tokens)
        series.output.inc(record.output_tokens)
        for outcome in calls:
            series.calls[outcome].inc()


def _outcome(status: int) -> Outcome:
    return "ok" if status == 200 else "cancelled" if status == _CLIENT_LEFT else "refused" if status < 500 else "failed"
