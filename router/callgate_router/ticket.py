"""One request's passage, as others are to see it: in its tenant's quota, in the metrics and in the usage log."""

import os
import time
from datetime import UTC, datetime

from callgate_router.errors import RequestError
from callgate_router.events import Usage
from callgate_router.metrics import Metrics
from callgate_router.tenants.allowance import Allowance
from callgate_router.tenants.quotas import Quotas
from callgate_router.tenants.tenant import Tenant
from callgate_router.tenants.usage_log import Outcome, UsageLog, UsageRecord

_CLIENT_LEFT = 499


class Ticket:
    def __init__(self, tenant: Tenant, model: str, quotas: Quotas, metrics: Metrics, log: UsageLog | None) -> None:
        self.id = f"req_{os.urandom(16).hex()}"
        self.allowance = Allowance(quotas, tenant, self.id)
        self._labels = (model, tenant.name)
        self._metrics = metrics
        self._log = log
        self._replicas: list[str] = []
        self._opened = self._ready = time.monotonic()

    @property
    def headers(self) -> dict[str, str]:
        return {"request-id": self.id} | self.allowance.headers

    async def open(self) -> None:
        self._metrics.running.labels(*self._labels).inc()
        await self.allowance.enter()

    async def prompt_is_ready(self, tokens: int) -> None:
        await self.allowance.reserve(tokens)
        self._ready = time.monotonic()

    def started_on(self, replica: str) -> None:
        if not self._replicas:
            self._metrics.queue_wait.labels(*self._labels).observe(time.monotonic() - self._ready)
        if replica not in self._replicas:
            self._replicas.append(replica)

    def first_token(self) -> None:
        self._metrics.first_token.labels(*self._labels).observe(time.monotonic() - self._ready)

    def retried(self) -> None:
        self._metrics.retries.labels(*self._labels).inc()

    async def close(self, usage: Usage, finished: bool, error: RequestError | None) -> None:
        """A prompt that no engine started is not charged."""
        usage = usage if self._replicas else Usage(0, 0, 0)
        status = error.status if error else 200 if finished else _CLIENT_LEFT
        record = UsageRecord(
            id=self.id,
            time=datetime.now(UTC),
            model=self._labels[0],
            tenant=self._labels[1],
            outcome=_outcome(status),
            status=status,
            prompt_tokens=usage.prompt_tokens,
            cached_tokens=usage.cached_tokens,
            output_tokens=usage.output_tokens,
            seconds=round(time.monotonic() - self._opened, 3),
            replicas=self._replicas,
        )
        self._metrics.running.labels(*self._labels).dec()
        self._metrics.count(record)
        if self._log:
            self._log.add(record)
        await self.allowance.leave(usage.prompt_tokens - usage.cached_tokens + usage.output_tokens)


def _outcome(status: int) -> Outcome:
    return "ok" if status == 200 else "cancelled" if status == _CLIENT_LEFT else "refused" if status < 500 else "failed"
