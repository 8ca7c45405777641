"""The rules for which API key opens which route."""

from starlette.datastructures import Headers

from callgate_router.config.access import DEFAULT_TENANT
from callgate_router.config.keys import KEY_PREFIX
from callgate_router.core.errors import RequestError
from callgate_router.service.router import Router
from callgate_router.tenants.directory import KnownKey, TenantDirectory

_PUBLIC_PATHS = ("/health", "/health/router")
_PATHS_FOR_ANY_KEY = ("/version", "/openapi.json")
_ADMIN_PATH_PREFIXES = ("/metrics", "/admin/")


def is_public(directory: TenantDirectory, path: str) -> bool:
    """Return whether a route is served without looking at the request's key."""
    return path in _PUBLIC_PATHS or (path == "/metrics" and not directory.requires_admin_key)


async def authenticate(router: Router, path: str, headers: Headers) -> KnownKey:
    """Return the request's key. It has a `tenant` unless the request is for an admin route.

    Raise a 401 for an unknown key, and a 403 for a known key that does not open this route.
    """
    directory = router.directory
    offered = [key for key in (_bearer_token(headers), headers.get("x-api-key", "").strip()) if key]
    known = _look_up(directory, offered)
    if directory.requires_key and not known and any(key.startswith(KEY_PREFIX) for key in offered):
        await router.issued_keys.catch_up()  # Another router may have issued it a moment ago.
        known = _look_up(directory, offered)
    valid = [key for key in known if not key.has_expired]
    if not directory.requires_key:
        valid.append(KnownKey(directory.tenants[DEFAULT_TENANT], name=None))
    if not valid:
        problem = "has expired" if known else "is missing or wrong"
        message = f"The API key {problem}. Send a valid one as `Authorization: Bearer KEY`."
        raise RequestError(message, status=401, code="invalid_api_key")

    if path in _PATHS_FOR_ANY_KEY:
        return valid[0]
    is_for_admins = path.startswith(_ADMIN_PATH_PREFIXES)
    if is_for_admins and not directory.requires_admin_key:
        return valid[0]._replace(tenant=None)
    for key in valid:
        if is_for_admins == (key.tenant is None):
            return key
    raise _permission_denied("an admin key" if is_for_admins else "a tenant's key")


def _look_up(directory: TenantDirectory, keys: list[str]) -> list[KnownKey]:
    return [known for key in keys if (known := directory.look_up(key))]


def _bearer_token(headers: Headers) -> str:
    """Return the key in the `Authorization` header, or "" if there is none."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _permission_denied(needed_key: str) -> RequestError:
    return RequestError(f"This route needs {needed_key}.", status=403, code="permission_denied")
