"""This benchmark gives the CPU that the database adds to the workloads `chat` and `agent`.

Three clusters with tenants run each workload at the same time, so that the machine's changes of
speed touch all alike. A figure includes PostgreSQL's own CPU, and the writes that follow.
"""

import argparse
import asyncio
import time
from collections import defaultdict
from contextlib import ExitStack

from benchmarks.frontend import load
from benchmarks.meters import cpu_seconds
from benchmarks.replay_cluster import replay_cluster
from benchmarks.tables import median_and_range, print_heading, print_row

DATABASES = {None: "None", "sqlite": "SQLite", "postgresql": "PostgreSQL"}
WORKLOADS = (load.chat, load.agent)
_LAST_WRITES_S = 1.5
_IDLE_S = 30


async def cpu_seconds_during(work, clusters):
    """Return each cluster's CPU time while `work` runs for all of them, and the wall time."""
    before = [cpu_seconds(cluster.pids + cluster.database_pids) for cluster in clusters]
    started_at = time.monotonic()
    await asyncio.gather(*map(work, clusters))
    after = [cpu_seconds(cluster.pids + cluster.database_pids) for cluster in clusters]
    return [
        end - start for start, end in zip(before, after, strict=True)
    ], time.monotonic() - started_at


async def net_cpu_seconds(workload, clusters, idle_cores):
    clients = []

    async def run(cluster):
        clients.append(await load.run(workload, cluster.port))
        await asyncio.sleep(_LAST_WRITES_S)

    cpu_s, wall_s = await cpu_seconds_during(run, clusters)
    for client in clients:
        client.checked_tokens()
    return [total - idle * wall_s for total, idle in zip(cpu_s, idle_cores, strict=True)]


async def measure(clusters, runs):
    """Return the ratios to the first cluster by workload and place, and each one's idle cores."""
    for workload in WORKLOADS:  # To warm them up.
        await net_cpu_seconds(workload, clusters, [0] * len(clusters))
    cpu_s, wall_s = await cpu_seconds_during(lambda _: asyncio.sleep(_IDLE_S), clusters)
    idle_cores = [each / wall_s for each in cpu_s]
    ratios = defaultdict(list)
    for _ in range(runs):
        for workload in WORKLOADS:
            costs = await net_cpu_seconds(workload, clusters, idle_cores)
            for place, cost in enumerate(costs):
                ratios[workload, place].append(cost / costs[0])
    return ratios, idle_cores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()

    with ExitStack() as stack:
        clusters = [
            stack.enter_context(replay_cluster(tenants=True, database=database))
            for database in DATABASES
        ]
        ratios, idle_cores = asyncio.run(measure(clusters, options.runs))

    print_heading(
        "Database", "`chat`, ratio to none", "`agent`, ratio to none", "Idle, % of a core"
    )
    for place, name in enumerate(DATABASES.values()):
        cells = [median_and_range(ratios[each, place], 2) if place else "" for each in WORKLOADS]
        print_row(name, *cells, f"{100 * idle_cores[place]:.1f}")


if __name__ == "__main__":
    main()
