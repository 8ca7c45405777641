"""One of a tenant's budgets, and the amounts that are charged against it."""

import math
from datetime import date, timedelta
from typing import NamedTuple

from callgate_router.core.errors import RequestError
from callgate_router.core.times import now, start_of
from callgate_router.tenants.tenant import Tenant


class Spending(NamedTuple):
    """An amount of use. Tokens are those of the prompt, cached or not, and of the output."""

    tokens: int = 0
    cost: float = 0

    def minus(self, other: "Spending") -> "Spending":
        return Spending(self.tokens - other.tokens, self.cost - other.cost)


class Budget(NamedTuple):
    """One of a tenant's budgets, in the period that includes a `day`."""

    name: str  # Such as "tokens_per_day".
    limit: float
    day: date

    @property
    def first_day(self) -> date:
        return self.day if self.name.endswith("day") else self.day.replace(day=1)

    @property
    def counter(self) -> str:
        """The name of its count, which is new in each period."""
        return f"{self.name}:{self.first_day}"

    def amount_of(self, spending: Spending) -> float:
        return spending.tokens if self.name.startswith("tokens") else spending.cost

    def refusal(self) -> RequestError:
        if self.name.endswith("day"):
            renewal = self.day + timedelta(days=1)
        else:
            renewal = (self.first_day + timedelta(days=31)).replace(day=1)
        message = (
            f"Your budget ({self.name}: {self.limit:.15g}) is spent, or has too little left for "
            f"this prompt. It renews on {renewal} at 00:00 UTC."
        )
        error = RequestError(message, status=429, code="insufficient_quota")
        error.headers["retry-after"] = str(math.ceil((start_of(renewal) - now()).total_seconds()))
        error.headers["x-should-retry"] = "false"  # The official SDKs would try twice more.
        return error


def budgets_of(tenant: Tenant) -> list[Budget]:
    return [Budget(name, limit, now().date()) for name, limit in tenant.limits.budgets.items()]
