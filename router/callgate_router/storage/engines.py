"""SQLAlchemy's engines for SQLite and PostgreSQL, set up so that the two behave alike."""

import os
import sqlite3
import time
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite

from callgate_router.config.database import check_database_url, sqlite_path
from callgate_router.core.errors import ConfigError

READS_ONLY = "reads_only"  # An execution option of a connection.
STATEMENT_TIMEOUT_S = 20
_POOL = {"pool_size": 4, "max_overflow": -1, "pool_use_lifo": True}  # Threads bound the rest.
# A URL's own parameters override these.
_POSTGRESQL_DEFAULTS = {
    "application_name": "callgate",
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}


def open_engine(url: str) -> Engine:
    """Return the engine for a `database`. It connects only when it is used."""
    try:
        path = sqlite_path(check_database_url(url))
        return _sqlite_engine(Path(path)) if path else _postgresql_engine(make_url(url))
    except ValueError:  # Its message might quote a password.
        raise ConfigError(
            "database: must be postgresql://USER@HOST:PORT/NAME, sqlite:///FILE or none"
        ) from None


def upsert(dialect: str, table: Table) -> postgresql.Insert | sqlite.Insert:
    """Return an INSERT that can be given an ON CONFLICT clause."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def _sqlite_engine(path: Path) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        # With no isolation level the driver begins no transactions, so that `begin` below can.
        connect_args={"timeout": STATEMENT_TIMEOUT_S, "isolation_level": None},
        hide_parameters=True,
        **_POOL,
    )

    @event.listens_for(engine, "do_connect")
    def create_private_file(*_: object) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)

    event.listen(engine, "connect", _let_readers_run_beside_a_writer)

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A transaction that took the lock only at its first write could fail instead of waiting.
        reads_only = connection.get_execution_options().get(READS_ONLY)
        connection.exec_driver_sql("BEGIN" if reads_only else "BEGIN IMMEDIATE")

    return engine


def _let_readers_run_beside_a_writer(connection: sqlite3.Connection, _: object) -> None:
    # If two connections make this change to a new file, SQLite refuses one and ignores its timeout.
    deadline = time.monotonic() + STATEMENT_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _postgresql_engine(url: URL) -> Engine:
    url = url.set(
        drivername="postgresql+psycopg",
        password=url.password or os.environ.get("CALLGATE_DATABASE_PASSWORD"),
        query=_POSTGRESQL_DEFAULTS | dict(url.query),
    )
    engine = create_engine(url, hide_parameters=True, **_POOL)

    @event.listens_for(engine, "connect")
    def configure_session(connection: Any, _: object) -> None:
        connection.execute(f"SET statement_timeout = '{STATEMENT_TIMEOUT_S}s'")
        # Otherwise a frozen router would hold its locks, and stop the others' writes, for ever.
        connection.execute(f"SET idle_in_transaction_session_timeout = '{STATEMENT_TIMEOUT_S}s'")
        # A plan that was made while a table was small would go on reading all of it.
        connection.execute("SET plan_cache_mode = force_custom_plan")
        connection.commit()

    return engine
