"""The database's tables. A change to them needs a migration in `migrations/versions`."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)


class _Text(TypeDecorator[str]):
    """Text that any client may have written. PostgreSQL would refuse a NUL in it."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\N{REPLACEMENT CHARACTER}")


class _Time(TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, and PostgreSQL would answer in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


metadata = MetaData()

# The columns are the fields of `UsageRecord`.
requests = Table(
    "requests",
    metadata,
    Column("id", _Text, primary_key=True),
    Column("time", _Time, nullable=False, index=True),
    Column("status", Integer, nullable=False),
    Column("prompt_tokens", BigInteger, nullable=False),
    Column("cached_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost", Double),
    Column("tenant", _Text, nullable=False),
    Column("model", _Text, nullable=False),
    Column("key", _Text),
    Column("outcome", _Text, nullable=False),
    Column("route", _Text),
    Column("x_request_id", _Text, index=True),
    Column("reply_id", _Text, index=True),
    Column("batch_id", _Text),
    Column("user", _Text),
    Column("seconds", Double, nullable=False),
    Column("prompt_seconds", Double),
    Column("queue_seconds", Double),
    Column("first_token_seconds", Double),
    Column("finish_reason", _Text),
    Column("error_code", _Text),
    Column("calls", JSON, nullable=False),
    Column("replicas", JSON, nullable=False),
    Column("cache_miss", _Text),
    Column("missed_tokens", Integer),
    Column("changed_message", Integer),
)

# The sums of `requests`, which stay when those have expired.
daily_usage = Table(
    "daily_usage",
    metadata,
    Column("day", Date, primary_key=True),
    Column("tenant", _Text, primary_key=True),
    Column("model", _Text, primary_key=True),
    Column("key", _Text, primary_key=True),
    Column("requests", BigInteger, nullable=False),
    Column("prompt_tokens", BigInteger, nullable=False),
    Column("cached_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost", Double, nullable=False),
)

# Short hashes of the ids of expired requests, so that none of them can be counted again.
expired_requests = Table(
    "expired_requests",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("day", Date, nullable=False, index=True),
    Column("hashes", LargeBinary, nullable=False),
)

issued_keys = Table(
    "issued_keys",
    metadata,
    Column("id", _Text, primary_key=True),
    Column("digest", _Text, nullable=False),
    Column("tenant", _Text, nullable=False),
    Column("name", _Text, nullable=False),
    Column("created", _Time, nullable=False),
    Column("created_by", _Text, nullable=False),
    Column("expires", _Time),
    Column("revoked", _Time),
    Column("revoked_by", _Text),
)

captures = Table(
    "captures",
    metadata,
    Column("request_id", _Text, primary_key=True),
    Column("tenant", _Text, nullable=False),
    Column("time", _Time, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("ix_captures_tenant_time", "tenant", "time"),
)

files = Table(
    "files",
    metadata,
    Column("id", _Text, primary_key=True),
    Column("tenant", _Text, nullable=False, index=True),
    Column("filename", _Text, nullable=False),
    Column("purpose", _Text, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    Column("created", _Time, nullable=False),
    Column("expires", _Time, nullable=False),
    Column("is_whole", Boolean, nullable=False),  # Until then, its tenant does not see it.
)

# A file is its parts in order. In a batch's results, each part is the answer to one input line.
file_parts = Table(
    "file_parts",
    metadata,
    Column("file_id", _Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# The columns are the fields of `Batch`.
batches = Table(
    "batches",
    metadata,
    Column("id", _Text, primary_key=True),
    Column("tenant", _Text, nullable=False, index=True),
    Column("key", _Text),
    Column("endpoint", _Text, nullable=False),
    Column("completion_window", _Text, nullable=False),
    Column("metadata", JSON),
    Column("input_file_id", _Text, nullable=False),
    Column("output_file_id", _Text, nullable=False),
    Column("error_file_id", _Text, nullable=False),
    Column("keep_results_s", Integer, nullable=False),
    Column("status", _Text, nullable=False, index=True),
    Column("errors", JSON, nullable=False),
    Column("total", Integer, nullable=False),
    Column("completed", Integer, nullable=False),
    Column("failed", Integer, nullable=False),
    Column("created", _Time, nullable=False),
    Column("expires", _Time, nullable=False),
    Column("started", _Time),
    Column("cancel_requested", _Time),
    Column("ended", _Time),
    Column("lease", _Text),
    Column("lease_ends", _Time, nullable=False),
)
