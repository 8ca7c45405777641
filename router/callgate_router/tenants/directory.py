"""The directory of API keys and the tenants that they belong to."""

import asyncio
import logging
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from callgate_router.config.access import DEFAULT_TENANT, AccessConfig, TenantConfig
from callgate_router.config.keys import KeyConfig, default_key_name, key_digest
from callgate_router.config.schema import ClusterConfig
from callgate_router.config.tenants_file import load_access
from callgate_router.core.errors import ConfigError
from callgate_router.core.times import now
from callgate_router.storage.keys import IssuedKey
from callgate_router.tenants.changes import describe_changes
from callgate_router.tenants.tenant import ANYONE, Tenant

logger = logging.getLogger(__name__)

POLL_EVERY_S = 0.5
_CATALOG_WAIT_S = 10  # How long an edit may wait for the models that it adds, until it is refused.


class KnownKey(NamedTuple):
    """What the directory knows about an API key. It opens nothing once it `has_expired`."""

    tenant: Tenant | None  # None for an admin's.
    name: str | None
    expires: datetime | None = None

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= now()


class AccessSnapshot(Protocol):
    """A copy of the tenants and keys that are in force, kept where it outlives a router.

    If the tenants' file has an edit that the running routers refused, a router that starts later
    uses this copy and refuses the edit too.
    """

    def load(self) -> bytes | None:
        """Return what was saved last, or None if nothing was."""

    def save(self, access: bytes) -> None:
        """Save an `AccessConfig` as JSON. This is called on the event loop, and must not block."""


class TenantDirectory:
    """The tenants and keys that are in force, which follow edits of the tenants' file.

    An edit that is invalid, or that removes all tenants or all keys, is refused. The earlier
    tenants and keys then stay in force. Edits are reported to `log`, accepted or not.
    `served_names` are the names that tenants may list.
    """

    def __init__(
        self,
        config: ClusterConfig,
        served_names: Collection[str],
        snapshot: AccessSnapshot | None = None,
        log: logging.Logger = logger,
    ) -> None:
        self._log = log
        self.refused_edit: str | None = None  # Why the file's present content is not in force.
        self._config = config
        self._snapshot = snapshot
        self._served_names = served_names
        self._issued_keys: dict[str, IssuedKey] = {}  # By their digests.
        self._config_has_changed = False
        self._waiting_since: float | None = None
        self._accepted_text = b""  # The content of the file when it was last accepted.

        saved_access = self._snapshot.load() if self._snapshot else None
        if saved_access:
            # Other routers ran before this one, so the file counts as an edit of what they used.
            self._set_access(AccessConfig.model_validate_json(saved_access))
            with self._recording_refusal():
                text = self._read_file()
                self._apply_edit(text, load_access(config, text, served_names))
        else:
            text = self._read_file()
            self._accept(text, load_access(config, text, served_names))

    @property
    def has_tenants(self) -> bool:
        return bool(self.access.tenants)

    @property
    def requires_admin_key(self) -> bool:
        """Whether `/metrics` and the routes under `/admin` are only for an admin key."""
        return bool(self.access.tenants or self.access.admin_keys)

    @property
    def requires_key(self) -> bool:
        return _requires_key(self.access)

    def look_up(self, key: str) -> KnownKey | None:
        """Return what is known about an API key, whether it is in a file or has been issued.

        Only digests are compared, so the time that this takes reveals nothing about a key.
        """
        digest = key_digest(key)
        if known := self._declared_keys.get(digest):
            return known
        issued = self._issued_keys.get(digest)
        if issued and issued.tenant in self.tenants:
            return KnownKey(self.tenants[issued.tenant], issued.name, issued.expires)
        return None

    def set_issued_keys(self, keys: Iterable[IssuedKey]) -> None:
        self._issued_keys = {key.digest: key for key in keys if not key.revoked}

    def update(self, own_keys: AccessConfig | None, served_names: Collection[str]) -> None:
        """Follow an edit of the configuration itself. `own_keys` are its tenants and keys."""
        self._served_names = served_names
        config = self._config.model_copy(update=dict(own_keys or ()))
        if config != self._config:
            self._config = config
            self._config_has_changed = True

    async def watch_file(self) -> None:
        """Apply the edits of the tenants' file and those of `update`, until cancelled.

        An edit counts only when two reads in a row agree, so that a half-written file is not used.
        """
        previous_text = self._accepted_text
        while True:
            await asyncio.sleep(POLL_EVERY_S)
            with self._recording_refusal():
                has_file = bool(self._config.tenants_file)
                text = await asyncio.to_thread(self._read_file) if has_file else b""
                is_stable = text == previous_text
                previous_text = text
                is_edited = text != self._accepted_text or self._config_has_changed
                if not is_edited:
                    self._waiting_since = None
                # After a refusal the accepted text is loaded again too, which clears the refusal.
                if is_stable and (is_edited or self.refused_edit):
                    self._config_has_changed = False
                    load = partial(load_access, self._config, text, self._served_names)
                    self._apply_edit(text, await asyncio.to_thread(load))

    @contextmanager
    def _recording_refusal(self) -> Iterator[None]:
        """Catch a `ConfigError` and keep it in `refused_edit`. Log it unless it is a repeat."""
        try:
            yield
        except ConfigError as error:
            if self.refused_edit != str(error):
                self._log.error(
                    "An edit is refused, and the earlier tenants and keys stay. %s", error
                )
            self.refused_edit = str(error)

    def _read_file(self) -> bytes:
        path = self._config.tenants_file
        try:
            return Path(path).read_bytes() if path else b""
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None

    def _apply_edit(self, text: bytes, access: AccessConfig) -> None:
        """Accept an edited file, unless it has lost all tenants or would let anyone in."""
        loses_all_tenants = self.has_tenants and not access.tenants
        loses_all_keys = _requires_key(self.access) and not _requires_key(access)
        path = self._config.tenants_file or "the configuration"
        if loses_all_tenants or loses_all_keys:
            raise ConfigError(f"{path} has lost all its tenants or keys. If that is meant, restart")
        try:
            access.check_models(self._served_names)
        except ValueError as error:
            # The same edit adds the name. If that part is refused, this part must not hold either.
            self._waiting_since = self._waiting_since or time.monotonic()
            if time.monotonic() - self._waiting_since < _CATALOG_WAIT_S:
                return
            raise ConfigError(f"{path}: {error}") from None
        changes = describe_changes(self.access, access)
        if changes or self.refused_edit:
            summary = "; ".join(changes) or "the tenants and keys are as before"
            self._log.warning("An edit of %s is in force: %s.", path, summary)
        self._accept(text, access)

    def _accept(self, text: bytes, access: AccessConfig) -> None:
        """Put `access`, which was loaded from `text`, in force, and save it for later routers."""
        self._set_access(access)
        if self._snapshot:
            self._snapshot.save(access.model_dump_json().encode())
        self._accepted_text = text
        self.refused_edit = self._waiting_since = None

    def _set_access(self, access: AccessConfig) -> None:
        self.access = access
        default = replace(ANYONE, is_only_tenant=not access.tenants, capture=self._config.capture)
        has_default = access.api_keys or not access.tenants
        self.tenants = {DEFAULT_TENANT: default} if has_default else {}  # By their names.
        keys = {digest: KnownKey(default, default_key_name(digest)) for digest in access.api_keys}
        keys |= {key.digest: _known_key(key, tenant=None) for key in access.admin_keys}
        for tenant_config in access.tenants:
            tenant = self.tenants[tenant_config.name] = _make_tenant(tenant_config)
            keys |= {key.digest: _known_key(key, tenant) for key in tenant_config.keys}
        self._declared_keys = keys


def _known_key(key: KeyConfig, tenant: Tenant | None) -> KnownKey:
    return KnownKey(tenant, key.name or default_key_name(key.digest), key.expires)


def _make_tenant(config: TenantConfig) -> Tenant:
    models = None if config.models is None else frozenset(config.models)
    return Tenant(
        name=config.name,
        models=models,
        weight=config.weight,
        limits=config.limits,
        capture=config.capture,
    )


def _requires_key(access: AccessConfig) -> bool:
    return bool(access.tenants or access.api_keys)
