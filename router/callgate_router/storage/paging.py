"""Listing a tenant's files or batches a page at a time, in the order of their creation."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, RowMapping, Table, select


@dataclass(frozen=True)
class Page:
    """Up to `limit` items that follow the one whose id is `after`."""

    limit: int
    after: str | None = None
    newest_first: bool = True


def read_page(
    connection: Connection, table: Table, is_listed: ColumnElement[bool], page: Page
) -> Sequence[RowMapping]:
    """Return the page's rows, and one more if there is another page."""
    id = table.c.id
    query = select(table).where(is_listed).order_by(id.desc() if page.newest_first else id)
    if page.after:
        query = query.where(id < page.after if page.newest_first else id > page.after)
    return connection.execute(query.limit(page.limit + 1)).mappings().all()


def ordered_id(prefix: str) -> str:
    """Return a new id that sorts by time. So paging goes on even if `after` has been deleted."""
    return f"{prefix}{time.time_ns():016x}{os.urandom(12).hex()}"
