"""Why a request missed the cache."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("requests", sa.Column("cache_miss", sa.Text()))
    op.add_column("requests", sa.Column("missed_tokens", sa.Integer()))
    op.add_column("requests", sa.Column("changed_message", sa.Integer()))
