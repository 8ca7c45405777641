"""Keeping a router's directory in step with the keys that admins issue and revoke."""

from contextlib import suppress
from pathlib import Path

from callgate_router.core.background import Repeated
from callgate_router.storage.database import Database, DatabaseUnavailable
from callgate_router.storage.keys import IssuedKey, count_key_changes, list_keys
from callgate_router.storage.last_known import LastKnown
from callgate_router.tenants.directory import TenantDirectory

POLL_EVERY_S = 1
_CATCH_UP_TIMEOUT_S = 2


class IssuedKeys:
    """Polls the database. While that is down, the keys stay as they were last seen."""

    def __init__(self, database: Database, directory: TenantDirectory, state_folder: Path) -> None:
        self.polling = Repeated(self.poll, POLL_EVERY_S)
        self._database = database
        self._lane = database.lane_for_task("keys")
        self._directory = directory
        self._last_known = LastKnown(state_folder / "keys.json", list[IssuedKey])
        self._changes_seen: int | None = None
        if database.is_configured:
            directory.set_issued_keys(self._last_known.load() or ())

    async def catch_up(self) -> None:
        """Wait until every change so far is in force here, unless the database is down."""
        if self._database.is_up:
            await self.polling.next_round(_CATCH_UP_TIMEOUT_S)

    async def poll(self) -> None:
        with suppress(DatabaseUnavailable):
            changes = await self._lane.read(count_key_changes)
            if changes != self._changes_seen:
                keys = await self._lane.read(list_keys)
                self._directory.set_issued_keys(keys)
                self._changes_seen = changes
                await self._last_known.save(keys)
