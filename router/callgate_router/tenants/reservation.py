"""The part of its tenant's quota that one request holds."""

import math
from typing import NamedTuple

from callgate_router.core.errors import RequestError, too_large
from callgate_router.tenants.ledger import Balance, Change
from callgate_router.tenants.quotas import Quotas
from callgate_router.tenants.tenant import Tenant


class _Rate(NamedTuple):
    """A limit per minute, and how much of it is in use."""

    used: float
    limit: int

    def seconds_to_drain(self, amount: float) -> float:
        return 60 * amount / self.limit


class QuotaReservation:
    """One request's use of its tenant's quota.

    The methods are called in the order in which they are written here. The two claims raise a 429
    if the tenant is over a limit. After them nothing is refused, so a running reply is never cut.
    """

    def __init__(self, quotas: Quotas, tenant: Tenant, slot: str) -> None:
        self._quotas = quotas
        self._tenant = tenant
        self._limits = tenant.limits
        self._slot = slot  # The unique name under which the request counts as concurrent.
        self._is_open = False
        self._charged_tokens = 0
        self._balance = Balance()  # As of the latest claim.

    async def claim_request(self) -> None:
        """Count the request and take its slot, unless that has been done.

        This comes before any work on the prompt, so that a tenant over its limits costs nothing.
        """
        if self._limits.has_rate_limits and not self._is_open:
            # Set first, so that the slot is freed even if the request is cancelled in mid-claim.
            self._is_open = True
            await self._claim(Change(requests=1, hold_slots=[self._slot]))

    async def claim_prompt(self, prompt_tokens: int) -> None:
        """Charge the prompt's tokens. A prompt that could never fit the limit gets a 400."""
        limit = self._limits.tokens_per_minute
        if not limit:
            return
        if prompt_tokens > limit:
            message = (
                f"The prompt has {prompt_tokens} tokens, "
                f"more than your whole limit of {limit} tokens a minute."
            )
            raise too_large(message)
        # If another model was tried before, its prompt has been charged and is given back.
        await self._claim(Change(tokens=prompt_tokens - self._charged_tokens))
        self._charged_tokens = prompt_tokens

    def charge(self, tokens: int) -> None:
        """Charge more tokens, or refund some if negative. This runs for every token."""
        if self._is_open and self._limits.tokens_per_minute:
            self._charged_tokens += tokens
            self._quotas.unsettled(self._tenant).tokens += tokens

    async def release(self, used_tokens: int) -> None:
        """Correct the total charge to `used_tokens`, and free the slot.

        This returns only when other routers can see the change, so that the client's next request
        finds the slot free.
        """
        if self._is_open:
            self.charge(used_tokens - self._charged_tokens)
            self._is_open = False
            self._quotas.unsettled(self._tenant).free_slots.append(self._slot)
            await self._quotas.settle()

    @property
    def headers(self) -> dict[str, str]:
        """The response's `x-ratelimit-*` headers, as OpenAI sends them."""
        headers = {}
        for unit, rate in self._rates().items():
            remaining = max(0, math.floor(rate.limit - rate.used))
            reset_s = round(rate.seconds_to_drain(rate.used), 3)
            headers[f"x-ratelimit-limit-{unit}"] = str(rate.limit)
            headers[f"x-ratelimit-remaining-{unit}"] = str(remaining)
            headers[f"x-ratelimit-reset-{unit}"] = f"{reset_s:g}s"
        return headers

    def _rates(self) -> dict[str, _Rate]:
        """Return the rate limits that the tenant has, by what they count."""
        rates = {}
        if self._limits.requests_per_minute:
            rates["requests"] = _Rate(self._balance.requests, self._limits.requests_per_minute)
        if self._limits.tokens_per_minute:
            rates["tokens"] = _Rate(self._balance.tokens, self._limits.tokens_per_minute)
        return rates

    async def _claim(self, change: Change) -> None:
        self._balance = await self._quotas.claim(self._tenant, change)
        refused_by = self._balance.refused_by
        if not refused_by:
            return
        if refused_by == "concurrency":
            raise rate_limit_error(f"{self._limits.concurrent_requests} concurrent requests")
        rate = self._rates()[refused_by]
        wanted = change.requests if refused_by == "requests" else change.tokens
        wait_s = rate.seconds_to_drain(rate.used + wanted - rate.limit)
        raise rate_limit_error(f"{rate.limit} {refused_by} a minute", wait_s)


def rate_limit_error(limit: str, wait_s: float = 1) -> RequestError:
    """Return the 429 for a limit, which is described in words such as "3 requests a minute"."""
    retry_after_s = max(1, math.ceil(wait_s))
    message = f"You have reached your limit of {limit}. Try again in {retry_after_s} s."
    error = RequestError(message, status=429, code="rate_limit_exceeded")
    error.headers["retry-after"] = str(retry_after_s)
    return error
