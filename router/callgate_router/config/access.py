"""The keys that say who may use the cluster, and how much."""

from collections import Counter
from collections.abc import Collection
from typing import Annotated, Self

from pydantic import Field, model_validator

from callgate_parsers.core.spelling import suggest
from callgate_router.config.keys import DIGEST_PREFIX, KEY_PREFIX, ClearKeysOrDigests, Keys
from callgate_router.config.section import Names, Section

# The tenant of whoever has one of `api_keys`, or of everyone if the cluster needs no key.
DEFAULT_TENANT = "default"
BUDGET_NAMES = ("tokens_per_day", "tokens_per_month", "cost_per_day", "cost_per_month")
_KEY_PREFIXES = (DIGEST_PREFIX, KEY_PREFIX, "sk-")

_Limit = Annotated[int, Field(ge=1, le=10**12)]
_TokenBudget = Annotated[int, Field(ge=1, le=10**15)]
_CostBudget = Annotated[float, Field(gt=0, le=10**12)]


class Limits(Section):
    """A tenant's limits on rate and concurrency, and its budgets. Each may be left out."""

    requests_per_minute: _Limit | None = None
    tokens_per_minute: _Limit | None = None
    concurrent_requests: _Limit | None = None
    tokens_per_day: _TokenBudget | None = None
    tokens_per_month: _TokenBudget | None = None
    cost_per_day: _CostBudget | None = None
    cost_per_month: _CostBudget | None = None

    @property
    def has_rate_limits(self) -> bool:
        return bool(self.requests_per_minute or self.tokens_per_minute or self.concurrent_requests)

    @property
    def budgets(self) -> dict[str, float]:
        """The budgets that are set, by their names."""
        return {name: budget for name in BUDGET_NAMES if (budget := getattr(self, name))}


class TenantConfig(Section):
    """A tenant: the digests of its keys, the models that it may use, and its limits."""

    name: Annotated[str, Field(min_length=1, max_length=128)]
    keys: Keys = ()
    models: Names | None = None  # None allows every model.
    weight: float = Field(default=1, ge=0.001, le=10**6)  # Its share of an engine's fair queue.
    limits: Limits = Limits()
    capture: bool = False  # Whether its prompts and raw output are kept, for `callgate inspect`.


class AccessConfig(Section):
    """The tenants and the keys, which a configuration and its `tenants_file` may both have."""

    tenants: tuple[TenantConfig, ...] = ()
    admin_keys: Keys = ()
    api_keys: ClearKeysOrDigests = ()  # The default tenant's keys.

    @model_validator(mode="after")
    def _check_tenant_names_are_unique(self) -> Self:
        name_counts = Counter(name for name, _ in self._keys_of_tenants())
        for name, count in name_counts.items():
            if count > 1:
                raise ValueError(f"the tenant {name!r} is there more than once")
        return self

    @model_validator(mode="after")
    def _check_each_key_has_one_owner(self) -> Self:
        owners: dict[str, str] = {}
        admin_digests = tuple(key.digest for key in self.admin_keys)
        for name, keys in [*self._keys_of_tenants(), ("admin_keys", admin_digests)]:
            for key in keys:
                first_owner = owners.setdefault(key, name)
                if first_owner != name:
                    raise ValueError(f"{first_owner!r} and {name!r} have the same key")
        return self

    def check_models(self, served: Collection[str]) -> None:
        """Raise `ValueError` if a tenant lists a model that is not among the `served` names."""
        for tenant in self.tenants:
            for name in tenant.models or ():
                if name not in served:
                    # A list of keys that is indented too far would end up here.
                    shown = "(a key?)" if name.startswith(_KEY_PREFIXES) else repr(name)
                    hint = suggest(name, served)
                    raise ValueError(
                        f"the tenant {tenant.name!r} has the unknown model {shown}{hint}"
                    )

    def check_needs_no_database(self) -> None:
        """Raise `ValueError` if a tenant has a setting that works only with a database."""
        for tenant in self.tenants:
            settings = list(tenant.limits.budgets)
            if tenant.capture:
                settings.append("capture")
            if settings:
                raise ValueError(
                    f"the tenant {tenant.name!r} has {settings[0]}, which needs a `database`"
                )

    def _keys_of_tenants(self) -> list[tuple[str, tuple[str, ...]]]:
        """Return each tenant's name and keys, with the default tenant if it has any keys."""
        tenants = [(each.name, tuple(key.digest for key in each.keys)) for each in self.tenants]
        if self.api_keys:
            tenants.append((DEFAULT_TENANT, self.api_keys))
        return tenants
