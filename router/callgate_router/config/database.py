"""The keys that say where the database is, and how long it keeps what."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from callgate_router.config.section import Section

NO_DATABASE = "none"
_SQLITE_PREFIX = "sqlite:///"
_POSTGRESQL_PREFIXES = ("postgresql://", "postgres://", "postgresql+psycopg://")

_Days = Annotated[float, Field(gt=0, le=10**4)]
_Megabytes = Annotated[float, Field(gt=0, le=10**9)]


class Retention(Section):
    """How long the database keeps each kind of thing, and how much for each tenant."""

    requests_days: _Days = 90  # The daily totals stay for ever.
    captures_days: _Days = 3
    captures_mb_per_tenant: _Megabytes = 256
    files_days: _Days = 30  # For batches too.
    files_mb_per_tenant: _Megabytes = 4096


def sqlite_url(path: Path) -> str:
    return f"{_SQLITE_PREFIX}{path}"


def sqlite_path(url: str | None) -> str | None:
    """Return the file that a URL names, or None if the URL is not SQLite's."""
    return url.removeprefix(_SQLITE_PREFIX) if url and url.startswith(_SQLITE_PREFIX) else None


def default_state_dir(port: int) -> Path:
    state_home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state_home, "callgate", str(port)).absolute()


def check_database_url(url: str) -> str:
    url = url.strip()
    if url == NO_DATABASE or sqlite_path(url) or url.startswith(_POSTGRESQL_PREFIXES):
        return url
    raise ValueError("must be postgresql://USER@HOST/NAME, sqlite:///FILE or none")


DatabaseUrl = Annotated[str, AfterValidator(check_database_url)]
