"""The keys that say who may use the cluster, and how much."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection
from typing import Annotated, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from callgate_parsers.core.spelling import suggest
from callgate_router.config.section import Name, Names, Section, one_or_many

# The tenant of whoever has one of `api_keys`, or of everyone if the cluster needs no key.
DEFAULT_TENANT = "default"
_DIGEST_PREFIX = "sha256:"
_DIGEST_PATTERN = _DIGEST_PREFIX + "[0-9a-fA-F]{64}"
_KEY_PREFIXES = (_DIGEST_PREFIX, "cg-", "sk-")


def key_digest(key: str) -> str:
    """Return the hash of an API key, which is the only form in which a key is kept."""
    return _DIGEST_PREFIX + hashlib.sha256(key.encode()).hexdigest()


def _normalize_digest(text: str) -> str:
    if not re.fullmatch(_DIGEST_PATTERN, text.strip()):
        raise ValueError(
            "a key is given by its digest, 'sha256:' and 64 hexadecimal digits: "
            "see `callgate keys new`"
        )
    return text.strip().lower()


def _to_digest(key_or_digest: str) -> str:
    if key_or_digest.startswith(_DIGEST_PREFIX):
        return _normalize_digest(key_or_digest)
    return key_digest(key_or_digest)


_Digest = Annotated[
    str,
    AfterValidator(_normalize_digest),
    WithJsonSchema({"type": "string", "pattern": f"^{_DIGEST_PATTERN}$"}),
]
Digests = Annotated[tuple[_Digest, ...], one_or_many(_Digest)]
_KeyOrDigest = Annotated[Name, AfterValidator(_to_digest)]
_Limit = Annotated[int, Field(ge=1, le=10**12)]


class Limits(Section):
    """A tenant's rate and concurrency limits. A limit that is left out does not apply."""

    requests_per_minute: _Limit | None = None
    tokens_per_minute: _Limit | None = None
    concurrent_requests: _Limit | None = None


class TenantConfig(Section):
    """A tenant: the digests of its keys, the models that it may use, and its limits."""

    name: Annotated[str, Field(min_length=1, max_length=128)]
    keys: Digests = ()
    models: Names | None = None  # None allows every model.
    weight: float = Field(default=1, ge=0.001, le=10**6)  # Its share of an engine's fair queue.
    limits: Limits = Limits()


class AccessConfig(Section):
    """The tenants and the keys, which a configuration and its `tenants_file` may both have."""

    tenants: tuple[TenantConfig, ...] = ()
    admin_keys: Digests = ()
    # The default tenant's keys. These alone may be given in the clear, and are hashed on reading.
    api_keys: Annotated[tuple[_KeyOrDigest, ...], one_or_many(Name)] = ()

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
        for name, keys in [*self._keys_of_tenants(), ("admin_keys", self.admin_keys)]:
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

    def _keys_of_tenants(self) -> list[tuple[str, tuple[str, ...]]]:
        """Return each tenant's name and keys, with the default tenant if it has any keys."""
        tenants = [(tenant.name, tenant.keys) for tenant in self.tenants]
        if self.api_keys:
            tenants.append((DEFAULT_TENANT, self.api_keys))
        return tenants
