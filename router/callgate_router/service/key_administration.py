"""Issuing, listing and revoking API keys."""

import os
from datetime import datetime
from functools import partial

from msgspec import Struct
from msgspec.structs import asdict

from callgate_parsers.core.spelling import suggest
from callgate_router.apis.serializer import Json
from callgate_router.config.keys import check_key_name, default_key_name, key_digest, new_key
from callgate_router.core.errors import RequestError
from callgate_router.core.times import now, parse_duration, parse_expiry
from callgate_router.service.router import Router
from callgate_router.storage import keys
from callgate_router.storage.keys import IssuedKey

_MAX_LIFETIME_DAYS = 36_500


class KeyBody(Struct, forbid_unknown_fields=True):
    """The body of `POST /admin/keys`. A misspelt `expires` must not give a key that lasts."""

    tenant: str
    name: str | None = None
    expires: str | float | None = None


async def issue_key(router: Router, body: KeyBody, admin: str) -> Json:
    """Return the new key's entry. This is the only time that it has the `key` itself."""
    router.database.require()
    _check_tenant(router, body.tenant)
    key = new_key()
    digest = key_digest(key)
    issued = IssuedKey(
        id=f"key_{os.urandom(8).hex()}",
        digest=digest,
        tenant=body.tenant,
        name=_read_name(body.name) if body.name else default_key_name(digest),
        created=now(),
        created_by=admin,
        expires=None if body.expires is None else _read_expiry(str(body.expires)),
    )
    await router.database.lane_for_admins().write(partial(keys.add_key, key=issued))
    await router.issued_keys.catch_up()
    return _entry(issued) | {"key": key}


async def list_keys(router: Router) -> list[Json]:
    return list(map(_entry, await router.database.lane_for_admins().read(keys.list_keys)))


async def revoke_key(router: Router, id: str, admin: str) -> Json:
    lane = router.database.lane_for_admins()
    revoked = await lane.write(partial(keys.revoke_key, id=id, admin=admin))
    if not revoked:
        # The id is not quoted, since someone may have given the key itself.
        message = (
            "No issued key has this id. `callgate keys list` shows the ids. "
            "A key that is in a file is revoked by removing it there."
        )
        raise RequestError(message, status=404, code="key_not_found")
    await router.issued_keys.catch_up()
    return _entry(revoked)


def _check_tenant(router: Router, name: str) -> None:
    directory = router.directory
    if not (directory.requires_key and directory.requires_admin_key):
        raise RequestError("Keys can be issued only in a cluster with `tenants`.", "tenant")
    if name not in directory.tenants:
        hint = suggest(name[:128], directory.tenants) or "."
        raise RequestError(f"There is no tenant {name[:128]!r}{hint}", "tenant")


def _read_name(name: str) -> str:
    try:
        return check_key_name(name)
    except ValueError as error:
        raise RequestError(f"`name` {error}.", "name") from None


def _read_expiry(text: str) -> datetime:
    lifetime = parse_duration(text)
    try:
        if lifetime and lifetime.days <= _MAX_LIFETIME_DAYS:
            return now() + lifetime
        expires = parse_expiry(text)
    except ValueError as error:
        raise RequestError(f"`expires` {error}, or a lifetime such as 90d.", "expires") from None
    if expires <= now():
        raise RequestError("`expires` lies in the past.", "expires")
    return expires


def _entry(key: IssuedKey) -> Json:
    has_expired = key.expires is not None and key.expires <= now()
    status = "revoked" if key.revoked else "expired" if has_expired else "active"
    entry = asdict(key) | {"status": status}
    del entry["digest"]
    return entry
