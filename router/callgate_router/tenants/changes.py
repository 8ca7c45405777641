"""What an edit of the tenants' file has changed, in words. Keys are only counted."""

from collections.abc import Iterator

from callgate_router.config.access import AccessConfig, TenantConfig


def describe_changes(before: AccessConfig, after: AccessConfig) -> list[str]:
    """Return a phrase for each change, such as "'acme' has weight 2, was 1"."""
    old_tenants = {tenant.name: tenant for tenant in before.tenants}
    new_tenants = {tenant.name: tenant for tenant in after.tenants}
    changes = [f"the tenant {name!r} is removed" for name in old_tenants if name not in new_tenants]
    for name, tenant in new_tenants.items():
        if name in old_tenants:
            changes += _tenant_changes(old_tenants[name], tenant)
        else:
            changes.append(f"the tenant {name!r} is added")
    changes += _key_changes("admin_keys", before.admin_keys, after.admin_keys)
    changes += _key_changes("api_keys", before.api_keys, after.api_keys)
    return changes


def _tenant_changes(before: TenantConfig, after: TenantConfig) -> Iterator[str]:
    yield from _key_changes(repr(after.name), before.keys, after.keys)
    old_settings = _settings(before)
    for name, value in _settings(after).items():
        if value != old_settings[name]:
            yield f"{after.name!r} has {name} {value}, was {old_settings[name]}"


def _settings(tenant: TenantConfig) -> dict[str, object]:
    models = "all" if tenant.models is None else list(tenant.models)
    limits = {name: limit or "unlimited" for name, limit in tenant.limits}
    return {"models": models, "weight": f"{tenant.weight:g}", "capture": tenant.capture, **limits}


def _key_changes(
    owner: str, before: tuple[object, ...], after: tuple[object, ...]
) -> Iterator[str]:
    for verb, keys in (("gains", set(after) - set(before)), ("loses", set(before) - set(after))):
        if keys:
            yield f"{owner} {verb} {len(keys)} {'key' if len(keys) == 1 else 'keys'}"
