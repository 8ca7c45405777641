"""One request's part of its tenant's quota."""

import asyncio
import math

from callgate_router.config.access import Limits
from callgate_router.errors import RequestError
from callgate_router.tenants.ledger import Balance, Change
from callgate_router.tenants.quotas import Quotas
from callgate_router.tenants.tenant import Tenant

_NO_LIMITS = Limits()


class Allowance:
    def __init__(self, quotas: Quotas, tenant: Tenant, slot: str) -> None:
        self._quotas = quotas
        self._tenant = tenant
        self._limits = tenant.limits
        self._slot = slot
        self._claimed = False
        self._charged = 0
        self._balance = Balance()

    async def enter(self) -> None:
        """Comes before any work on the prompt, so that a tenant over its limits costs nothing."""
        if self._limits != _NO_LIMITS:
            self._claimed = True
            await self._claim(Change(requests=1, hold=[self._slot]))

    async def reserve(self, prompt_tokens: int) -> None:
        if not (limit := self._limits.tokens_per_minute):
            return
        if prompt_tokens > limit:
            message = f"The prompt has {prompt_tokens} tokens, more than your whole limit of {limit} tokens a minute."
            raise RequestError(message, code="request_too_large")
        await self._claim(Change(tokens=prompt_tokens))
        self._charged = prompt_tokens

    def charge(self, tokens: int) -> None:
        if self._claimed and self._limits.tokens_per_minute:
            self._charged += tokens
            self._quotas.owed(self._tenant).tokens += tokens

    async def leave(self, used_tokens: int) -> None:
        """Returns once other routers can see it, so that the client's next request finds its slot free."""
        if self._claimed:
            self.charge(used_tokens - self._charged)
            self._claimed = False
            self._quotas.owed(self._tenant).free.append(self._slot)
            await asyncio.shield(self._quotas.settle())

    @property
    def headers(self) -> dict[str, str]:
        """As OpenAI sends them."""
        headers = {}
        for kind, (used, limit) in self._rates.items():
            headers[f"x-ratelimit-limit-{kind}"] = str(limit)
            headers[f"x-ratelimit-remaining-{kind}"] = str(max(0, math.floor(limit - used)))
            headers[f"x-ratelimit-reset-{kind}"] = f"{round(60 * used / limit, 3):g}s"
        return headers

    @property
    def _rates(self) -> dict[str, tuple[float, int]]:
        rates = {
            "requests": (self._balance.requests, self._limits.requests_per_minute),
            "tokens": (self._balance.tokens, self._limits.tokens_per_minute),
        }
        return {kind: (used, limit) for kind, (used, limit) in rates.items() if limit}

    async def _claim(self, change: Change) -> None:
        self._balance = await self._quotas.claim(self._tenant, change)
        if not (kind := self._balance.refused):
            return
        if kind == "concurrency":
            raise over_limit(f"{self._limits.concurrent_requests} concurrent requests", 1)
        used, limit = self._rates[kind]
        raise over_limit(f"{limit} {kind} a minute", 60 * (used + getattr(change, kind) - limit) / limit)


def over_limit(limit: str, wait_s: float) -> RequestError:
    seconds = max(1, math.ceil(wait_s))
    error = RequestError(
        f"You have reached your limit of {limit}. Try again in {seconds} s.", None, 429, "rate_limit_exceeded"
    )
    error.headers["retry-after"] = str(seconds)
    return error
