"""The connection to the SQL database. No token ever waits for it."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection, exc

from callgate_router.core.errors import RequestError
from callgate_router.core.threads import TenantThreadPool
from callgate_router.storage.engines import READS_ONLY, STATEMENT_TIMEOUT_S, open_engine
from callgate_router.storage.schema import NewerSchema, migrate

logger = logging.getLogger(__name__)

T = TypeVar("T")
_OWN_THREADS = 6  # One for each of the router's tasks and one for admins, so that none waits.
_TENANT_THREADS = 3
_TIMEOUT_S = STATEMENT_TIMEOUT_S + 5


class DatabaseUnavailable(RequestError):
    """There is no database, or it cannot be used now."""


class Database:
    """The database, if there is one. Serving goes on without it.

    All work is a function of a connection, and runs as one transaction in a thread. It is done
    through a `Lane`. A lane has one thread at a time, so a slow query holds up only its own lane.
    """

    def __init__(self, url: str | None) -> None:
        self.is_configured = bool(url)
        self.is_up = self.is_configured  # Whether the latest transaction succeeded.
        self._engine = open_engine(url) if url else None
        self._has_schema = False
        self._own_threads = TenantThreadPool(threads_per_tenant=1, threads=_OWN_THREADS)
        self._tenant_threads = TenantThreadPool(threads_per_tenant=1, threads=_TENANT_THREADS)

    def lane_for_task(self, name: str) -> "Lane":
        """The lane of one of the router's background tasks."""
        return Lane(self, self._own_threads, name, is_clients=False)

    def lane_for_admins(self) -> "Lane":
        return Lane(self, self._own_threads, "admins", is_clients=True)

    def lane_for_tenant(self, tenant: str) -> "Lane":
        return Lane(self, self._tenant_threads, tenant, is_clients=True)

    def require(self) -> None:
        """Raise `DatabaseUnavailable` if there is no database at all."""
        if not self._engine:
            message = (
                "This needs a database, and the cluster has none. Its operator can set `database`, "
                "or `postgresql.enabled` in the Helm chart."
            )
            error = DatabaseUnavailable(message, status=501, code="database_required")
            error.headers["x-should-retry"] = "false"
            raise error

    def prepare(self) -> None:
        """Migrate the database if it needs that. This blocks, and may raise `NewerSchema`."""
        assert self._engine
        try:
            with self._engine.begin() as connection:
                migrate(connection)
        except (exc.SQLAlchemyError, OSError) as error:
            raise self.failure(error) from None
        self._has_schema = True

    def transact(self, work: Callable[[Connection], T], reads_only: bool = False) -> T:
        """Run one transaction in this thread, or raise `DatabaseUnavailable`."""
        self.require()
        assert self._engine
        try:
            if not self._has_schema:
                self.prepare()
            with self._engine.connect() as connection:
                connection.execution_options(**{READS_ONLY: reads_only})
                with connection.begin():
                    result = work(connection)
        except (exc.SQLAlchemyError, OSError, NewerSchema) as error:
            raise self.failure(error) from None
        if not self.is_up:
            logger.warning("The database is back.")
        self.is_up = True
        return result

    def failure(self, cause: Exception) -> DatabaseUnavailable:
        """Note that the database cannot be used, and return the error for whoever needed it."""
        if self.is_up:
            reason = " ".join(str(getattr(cause, "orig", cause)).split()) or "it does not answer"
            logger.error("The database cannot be used, and serving goes on without it: %s", reason)
        self.is_up = False
        self._has_schema = False  # It may come back empty, or migrated by a newer release.
        return _unavailable()

    def close(self) -> None:
        if self._engine:
            self._engine.dispose()


class Lane:
    """A queue of transactions. Both methods raise `DatabaseUnavailable`.

    A write that raised may still have taken place, so retry only one that is safe to repeat.
    """

    def __init__(
        self, database: Database, threads: TenantThreadPool, name: str, is_clients: bool
    ) -> None:
        self._is_clients = is_clients
        self._database = database
        self._threads = threads
        self._name = name

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await self._run(partial(self._database.transact, work, reads_only=True))

    async def write(self, work: Callable[[Connection], T]) -> T:
        return await self._run(partial(self._database.transact, work))

    async def _run(self, transaction: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                return await self._threads.run(self._name, transaction)
        except TimeoutError as error:
            if self._is_clients:  # It may only have waited behind that client's other requests.
                raise _unavailable() from None
            raise self._database.failure(error) from None


def _unavailable() -> DatabaseUnavailable:
    message = "The database cannot be used at the moment."
    return DatabaseUnavailable(message, status=503, code="database_unavailable")
