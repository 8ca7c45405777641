"""Whose key is whose. It follows the tenants' file as that is edited."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from callgate_router.config.access import DEFAULT_TENANT, Access, digest
from callgate_router.config.loading import load_access
from callgate_router.config.schema import Config
from callgate_router.errors import ConfigError
from callgate_router.tenants.tenant import ANYONE, Tenant

logger = logging.getLogger(__name__)

RELOAD_EVERY_S = 1.0


class Memory(Protocol):
    """Where the keys in force outlive a router, so that the next does not start from an edit that was refused."""

    def recall(self) -> bytes | None: ...

    def keep(self, access: bytes) -> None:
        """Must not block."""


class Directory:
    def __init__(self, config: Config, memory: Memory | None = None) -> None:
        self.problem: str | None = None  # Why the file as it stands is not in force.
        self._config = config
        self._model_names = {name: model.name for model in config.models for name in model.names}
        self._memory = memory
        self._text = b""
        if not (memory and (kept := memory.recall())):
            self._text = self._read()
            self._adopt(load_access(config, self._text))
            return
        self._use(Access.model_validate_json(kept))
        with self._noting_refusal():
            self._replace(load_access(config, text := self._read()))
            self._text = text

    @property
    def has_tenants(self) -> bool:
        return bool(self.access.tenants)

    @property
    def guards_admin_routes(self) -> bool:
        return bool(self.access.tenants or self.access.admin_keys)

    def tenant(self, key: str) -> Tenant | None:
        """Only digests are compared, so the time taken says nothing about a key."""
        return self._tenants.get(digest(key)) if _needs_keys(self.access) else ANYONE

    def is_admin(self, key: str) -> bool:
        return digest(key) in self.access.admin_keys

    async def follow(self) -> None:
        """A text counts once it has been read twice, so that a file that is half written never does."""
        seen = self._text
        while self._config.tenants_file:
            await asyncio.sleep(RELOAD_EVERY_S / 2)
            with self._noting_refusal():
                before, seen = seen, await asyncio.to_thread(self._read)
                if before == seen and (seen != self._text or self.problem):
                    self._replace(await asyncio.to_thread(load_access, self._config, seen))
                    self._text, self.problem = seen, None

    @contextmanager
    def _noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            if self.problem != str(error):
                logger.error("The tenants and keys from before stay in force. %s", error)
            self.problem = str(error)

    def _read(self) -> bytes:
        path = self._config.tenants_file
        try:
            return Path(path).read_bytes() if path else b""
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None

    def _replace(self, access: Access) -> None:
        if (self.has_tenants and not access.tenants) or (_needs_keys(self.access) and not _needs_keys(access)):
            raise ConfigError(
                f"{self._config.tenants_file} has lost all its tenants or keys. If that is meant, restart"
            )
        self._adopt(access)

    def _adopt(self, access: Access) -> None:
        self._use(access)
        if self._memory:
            self._memory.keep(access.model_dump_json().encode())

    def _use(self, access: Access) -> None:
        self.access = access
        self._tenants = dict.fromkeys(access.api_keys, Tenant(DEFAULT_TENANT, alone=not access.tenants))
        for each in access.tenants:
            models = (
                None if each.models is None else frozenset(self._model_names.get(name, name) for name in each.models)
            )
            self._tenants |= dict.fromkeys(each.keys, Tenant(each.name, models, each.weight, each.limits))


def _needs_keys(access: Access) -> bool:
    return bool(access.tenants or access.api_keys)
