"""The rules for which API key opens which route."""

from starlette.datastructures import Headers

from callgate_router.core.errors import RequestError
from callgate_router.tenants.directory import TenantDirectory
from callgate_router.tenants.tenant import Tenant

_PUBLIC_PATHS = ("/health", "/health/router")
_ADMIN_PATH_PREFIXES = ("/metrics", "/admin/")


def is_public(directory: TenantDirectory, path: str) -> bool:
    """Return whether a route is served without looking at the request's key."""
    return path in _PUBLIC_PATHS or (path == "/metrics" and not directory.requires_admin_key)


def authenticate(directory: TenantDirectory, path: str, headers: Headers) -> Tenant | None:
    """Return the tenant that sent a request, or None if the request is for an admin route.

    Raise a 401 for an unknown key, and a 403 for a known key that does not open this route.
    """
    bearer_token = _bearer_token(headers)
    x_api_key = headers.get("x-api-key", "").strip()
    tenant = directory.tenant_for_key(bearer_token) or directory.tenant_for_key(x_api_key)
    is_admin = directory.is_admin(bearer_token) or directory.is_admin(x_api_key)
    if not (tenant or is_admin):
        message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
        raise RequestError(message, status=401, code="invalid_api_key")
    if path.startswith(_ADMIN_PATH_PREFIXES):
        if directory.requires_admin_key and not is_admin:
            raise _permission_denied("an admin key")
        return None
    if not tenant:
        raise _permission_denied("a tenant's key")
    return tenant


def _bearer_token(headers: Headers) -> str:
    """Return the key in the `Authorization` header, or "" if there is none."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _permission_denied(needed_key: str) -> RequestError:
    return RequestError(f"This route needs {needed_key}.", status=403, code="permission_denied")
