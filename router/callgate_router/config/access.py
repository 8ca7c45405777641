"""Who may use the cluster, and how much. This part of the configuration can change while it serves."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection
from typing import Annotated, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from callgate_router.config.section import Name, Section, listed
from callgate_router.errors import suggest

DEFAULT_TENANT = "default"  # Whoever has one of `api_keys`, or anyone if no key is needed.
_DIGEST = "sha256:[0-9a-fA-F]{64}"


def digest(key: str) -> str:
    return "sha256:" + hashlib.sha256(key.encode()).hexdigest()


def _checked(given: str) -> str:
    if not re.fullmatch(_DIGEST, given.strip()):
        raise ValueError("a key is given by its digest, 'sha256:' and 64 hexadecimal digits: see `callgate keys new`")
    return given.strip().lower()


def _hashed(key: str) -> str:
    return _checked(key) if key.startswith("sha256:") else digest(key)


_Digest = Annotated[str, AfterValidator(_checked), WithJsonSchema({"type": "string", "pattern": f"^{_DIGEST}$"})]
Digests = Annotated[tuple[_Digest, ...], listed(_Digest)]
Limit = Annotated[int, Field(ge=1, le=10**12)] | None


class Limits(Section):
    requests_per_minute: Limit = None
    tokens_per_minute: Limit = None
    concurrent_requests: Limit = None


class TenantConfig(Section):
    name: Annotated[str, Field(min_length=1, max_length=128)]
    keys: Digests = ()
    models: Annotated[tuple[Name, ...], listed(Name)] | None = None  # None: all.
    weight: float = Field(default=1, ge=0.001, le=10**6)
    limits: Limits = Limits()


class Access(Section):
    tenants: tuple[TenantConfig, ...] = ()
    admin_keys: Digests = ()
    api_keys: Annotated[tuple[Annotated[Name, AfterValidator(_hashed)], ...], listed(Name)] = ()

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        owners = [(tenant.name, tenant.keys) for tenant in self.tenants]
        owners += [(DEFAULT_TENANT, self.api_keys)] if self.api_keys else []
        for name, count in Counter(name for name, _ in owners).items():
            if count > 1:
                raise ValueError(f"the tenant {name!r} is there more than once")
        first: dict[str, str] = {}
        for name, keys in [*owners, ("admin_keys", self.admin_keys)]:
            for key in keys:
                if first.setdefault(key, name) != name:
                    raise ValueError(f"{first[key]!r} and {name!r} have the same key")
        return self

    def check_models(self, served: Collection[str]) -> None:
        for tenant in self.tenants:
            for name in tenant.models or ():
                if name not in served:
                    raise ValueError(
                        f"the tenant {tenant.name!r} has the unknown model {name!r}{suggest(name, served)}"
                    )
