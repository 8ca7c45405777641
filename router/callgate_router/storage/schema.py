"""Bringing a database to the schema of this release."""

import threading
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from callgate_router.core.errors import ConfigError

VERSION_TABLE = "callgate_schema"
_MIGRATIONS = Path(__file__).with_name("migrations")
_ADVISORY_LOCK = int.from_bytes(b"callgate")
_alembic_lock = threading.Lock()  # Alembic keeps the running migration in global variables.


class NewerSchema(ConfigError):
    """A later release has migrated the database."""


def migrate(connection: Connection) -> None:
    """Run the migrations that the database lacks, all within the connection's transaction.

    Routers that start together take turns, and all but the first find nothing to do. In SQLite, a
    transaction that may write is the only one anyway.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    revision = context.get_current_revision()
    with _alembic_lock:
        known = [each.revision for each in ScriptDirectory.from_config(config).walk_revisions()]
        if revision and revision not in known:
            raise NewerSchema(
                f"the database has the schema {revision} of a newer Callgate, and this one knows "
                f"only up to {known[0]}: upgrade Callgate, or give it another database"
            )
        if revision != known[0]:
            command.upgrade(config, "head")
