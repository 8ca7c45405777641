"""The schema, and the records and totals in it, on SQLite and on PostgreSQL."""

import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace
from sqlalchemy import text

from callgate_router.core.errors import ConfigError
from callgate_router.core.usage_record import UsageRecord
from callgate_router.storage.database import Database, DatabaseUnavailable
from callgate_router.storage.schema import VERSION_TABLE, NewerSchema
from callgate_router.storage.tables import metadata
from callgate_router.storage.usage_records import expire_records, find_record, store_records
from callgate_router.storage.usage_reports import UsageQuery, usage_report

START = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture
def database(in_database):
    with closing(Database(in_database["database"])) as database:
        yield database


def record(id, hours=0.0, **fields):
    defaults = {"tenant": "a", "model": "m", "outcome": "ok", "status": 200, "seconds": 1.0}
    tokens = {"prompt_tokens": 10, "cached_tokens": 2, "output_tokens": 5, "cost": 0.25}
    time = START + timedelta(hours=hours)
    return UsageRecord(
        id=id, x_request_id=None, time=time, replicas=[], **defaults | tokens | fields
    )


def store(database, *records):
    return database.transact(partial(store_records, records=records))


def report(database, by=(), since=START, until=None):
    return database.transact(partial(usage_report, query=UsageQuery(by, since, until)))


def test_the_migrations_give_the_tables_that_the_code_uses(database):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        return compare_metadata(context, metadata)

    assert database.transact(differences) == []


def test_routers_that_start_together_migrate_once(in_database):
    databases = [Database(in_database["database"]) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(Database.prepare, databases))
    query = text(f"SELECT * FROM {VERSION_TABLE}")
    assert databases[0].transact(lambda connection: connection.scalars(query).all()) == ["2"]


def test_a_new_sqlite_file_is_waited_for_while_another_router_sets_it_up(tmp_path):
    path = tmp_path / "callgate.db"
    other_router = sqlite3.connect(path, check_same_thread=False)
    other_router.execute("BEGIN IMMEDIATE")
    threading.Timer(0.3, other_router.close).start()
    with closing(Database(f"sqlite:///{path}")) as database:
        assert database.transact(lambda c: c.scalar(text("PRAGMA journal_mode"))) == "wal"


def test_a_newer_schema_is_refused_and_left_alone(database, in_database):
    database.transact(lambda c: c.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '99'")))
    older = Database(in_database["database"])
    with pytest.raises(NewerSchema, match="schema 99 of a newer Callgate"):
        older.prepare()
    with pytest.raises(DatabaseUnavailable):
        store(older, record("r"))
    assert report(database) == []


def test_a_bad_url_is_refused_without_showing_its_password():
    with pytest.raises(ConfigError) as refusal:
        Database("postgresql://me:hunter2@host:port/name")
    assert "hunter2" not in str(refusal.value)


def test_a_record_comes_back_as_it_was_stored(database):
    stored = record(
        "r", 1.5, reply_id="reply", key="ci", user="é'; --", calls=["valid", "malformed"]
    )
    store(database, stored, record("nul", user="a\0b"))
    found = [database.transact(partial(find_record, id=id)) for id in ("r", "reply", "nul", "\0")]
    assert found == [stored, stored, record("nul", user="a\ufffdb"), None]


@pytest.mark.parametrize("seed", range(3))
def test_a_request_counts_once_however_its_reports_arrive(database, seed):
    final = record("r", 24.5, output_tokens=90)
    reports = [replace(record("r", hours), outcome="open") for hours in (23.5, 24.2)]
    arrivals = [*reports, final] * 2
    random.Random(seed).shuffle(arrivals)
    for each in arrivals:
        store(database, each)
    [row] = report(database, by=("day",))
    assert (str(row["day"]), row["requests"], row["output_tokens"]) == ("2026-03-02", 1, 90)


def test_routers_that_deliver_the_same_records_at_once_count_them_once(database):
    records = [record(f"r{number}", tenant="ab"[number % 2]) for number in range(200)]

    def deliver(seed):
        while True:
            try:
                return store(database, *random.Random(seed).sample(records, len(records)))
            except DatabaseUnavailable:
                continue

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(deliver, range(4))) == 200
    assert [row["requests"] for row in report(database, by=("tenant",))] == [100, 100]


def test_any_span_has_the_sums_of_its_records(database):
    rng = random.Random(0)
    records = [
        record(
            str(number),
            rng.randrange(4 * 96) / 4,
            key=rng.choice([None, "k"]),
            output_tokens=number,
        )
        for number in range(300)
    ]
    store(database, *records)
    for _ in range(40):
        since, until = sorted(START + timedelta(hours=6 * rng.randrange(-1, 18)) for _ in "ab")
        inside = [each for each in records if since <= each.time < until]
        expected = {
            key: sum(each.output_tokens for each in inside if each.key == key)
            for key in {each.key for each in inside}
        }
        rows = report(database, ("key",), since, until)
        assert {row["key"]: row["output_tokens"] for row in rows} == expected


def test_totals_outlive_their_records_which_cannot_be_counted_again(database):
    records = [record("old", 1), record("new", 30)]
    store(database, *records)
    assert database.transact(partial(expire_records, before=START + timedelta(hours=24))) == 1
    assert database.transact(partial(find_record, id="old")) is None
    assert store(database, *records, record("another", 2)) == 1
    assert report(database, since=START + timedelta(minutes=30)) == [
        {"requests": 3, "prompt_tokens": 30, "cached_tokens": 6, "output_tokens": 15, "cost": 0.75}
    ]


def test_a_lines_answer_is_not_replaced_by_a_later_try_that_gave_none(database):
    store(database, record("line", 1))
    store(database, record("line", 2, outcome="cancelled", status=499, output_tokens=0))
    assert report(database)[0]["output_tokens"] == 5
