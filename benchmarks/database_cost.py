"""This benchmark gives the CPU that the database adds to the workloads `chat` and `agent`.

Three clusters with tenants run side by side, and take turns. Each figure includes PostgreSQL's own
CPU, the writes that follow a workload, and the routers' polling of the database.
"""

import argparse
import asyncio
import os
import time
from collections import defaultdict
from contextlib import ExitStack

from benchmarks.frontend import load
from benchmarks.replay_cluster import API_KEY, MODEL_NAME, replay_cluster
from benchmarks.tables import median_and_range, print_heading, print_row

DATABASES = {None: "None", "sqlite": "SQLite", "postgresql": "PostgreSQL"}
WORKLOADS = (load.chat, load.agent)
_LAST_WRITES_S = 1.5
_IDLE_S = 10


async def cpu_seconds_of(workload, cluster, idle_cores):
    async with load.new_session() as session:
        client = load.Client(session, cluster.port, MODEL_NAME)
        cpu_before, started_at = load.cpu_seconds(cluster.pids), time.monotonic()
        await workload(client)
        await asyncio.sleep(_LAST_WRITES_S)
        cpu_s = load.cpu_seconds(cluster.pids) - cpu_before
        cpu_s -= idle_cores * (time.monotonic() - started_at)
    for stream, expected in client.replies:
        load.check_reply(stream, expected)
    return cpu_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    options = parser.parse_args()
    os.environ["API_KEY"] = API_KEY

    costs = defaultdict(list)
    with ExitStack() as stack:
        clusters = {
            database: stack.enter_context(replay_cluster(tenants=True, database=database))
            for database in DATABASES
        }
        for cluster in clusters.values():
            for workload in WORKLOADS:
                asyncio.run(cpu_seconds_of(workload, cluster, idle_cores=0))  # To warm it up.
        idle = {
            database: load.idle_cores(each.pids, _IDLE_S) for database, each in clusters.items()
        }
        order = list(DATABASES)
        for _ in range(options.runs):
            order = order[1:] + order[:1]
            for workload in WORKLOADS:
                for database in order:
                    cpu_s = asyncio.run(cpu_seconds_of(workload, clusters[database], idle[None]))
                    costs[database, workload].append(cpu_s)

    print_heading(
        "Database", "`chat`, ratio to none", "`agent`, ratio to none", "Idle, % of a core"
    )
    for database, name in DATABASES.items():
        ratios = [
            [own / base for own, base in zip(costs[database, each], costs[None, each], strict=True)]
            for each in WORKLOADS
        ]
        cells = [median_and_range(each, digits=2) if database else "" for each in ratios]
        print_row(name, *cells, f"{100 * idle[database]:.1f}")


if __name__ == "__main__":
    main()
