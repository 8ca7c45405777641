"""This benchmark times `/admin/usage` on a PostgreSQL that has a month of requests.

The requests are written with SQL, evenly over the last 30 days, and so are their daily totals.
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psycopg

from benchmarks.tables import median_and_range, print_heading, print_row
from callgate_router.storage.database import Database
from tests.support.databases import postgresql, usage
from tests.support.models import SMALL
from tests.support.samples import write_script
from tests.support.servers import router

QUERIES = [
    {"by": "tenant"},
    {"since": "30d", "by": "tenant"},
    {"since": "29d", "until": "25h", "by": "tenant"},
    {"since": "30d", "by": "tenant,model,key,day"},
]
RUNS = 5
# There are 50 tenants, each with 3 keys and 7 models.
_FILL_REQUESTS = """
INSERT INTO requests (
    id, reply_id, x_request_id, time, tenant, model, key, status, outcome, prompt_tokens,
    cached_tokens, output_tokens, cost, seconds, queue_seconds, first_token_seconds, finish_reason,
    calls, replicas
)
SELECT 'req_' || lpad(n::text, 32, '0'), 'chatcmpl-' || lpad(n::text, 32, '0'),
    lpad(n::text, 36, '0'),
    now() - interval '30 days' * (1 - n / {count}.0), 'tenant-' || n % 50, 'model-' || n % 7,
    'key-' || n % 3, 200, 'ok', 1000 + n % 999, n % 999, n % 500, 0.001, 1, 0, 0.1, 'stop',
    '["valid"]', '["9fx2kq1c"]'
FROM generate_series(1, {count}) AS n
"""
_FILL_TOTALS = """
INSERT INTO daily_usage
SELECT (time AT TIME ZONE 'UTC')::date, tenant, model, key, count(*), sum(prompt_tokens),
    sum(cached_tokens), sum(output_tokens), sum(cost)
FROM requests GROUP BY 1, 2, 3, 4
"""


def fill(url, count):
    with closing(Database(url)) as database:
        database.prepare()
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in (_FILL_REQUESTS.format(count=count), _FILL_TOTALS, "ANALYZE"):
            connection.execute(statement)
        [size] = connection.execute("SELECT pg_total_relation_size('requests')").fetchone()
    print(f"A record takes {size / count:.0f} bytes.\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000_000)
    options = parser.parse_args()
    with postgresql() as sql_server, tempfile.TemporaryDirectory() as folder:
        fill(sql_server.url(), options.requests)
        script = write_script(Path(folder, "script"), {"": "Hi."})
        model = {"model": SMALL, "engine": "replay", "replay": script}
        with router(model, database=sql_server.url(), state_dir=folder) as server:
            print_heading("Query", "Requests in it", "Rows", "Seconds")
            for query in QUERIES:
                times = []
                for _ in range(RUNS):
                    started_at = time.monotonic()
                    rows = usage(server, **query)
                    times.append(time.monotonic() - started_at)
                words = " ".join(f"--{name} {value}" for name, value in query.items())
                requests = sum(row["requests"] for row in rows)
                print_row(
                    f"`{words}`", f"{requests:,}", f"{len(rows):,}", median_and_range(times, 2)
                )


if __name__ == "__main__":
    main()
