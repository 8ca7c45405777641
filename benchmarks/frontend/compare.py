"""This benchmark compares the CPU that Callgate and vLLM's front ends take for the same replies.

The servers run in turn, several times. Every process counts: all of Callgate's and Valkey, and each
front end together with the mock of its engine core.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from benchmarks.replay_cluster import (
    API_KEY,
    MODEL_NAME,
    PEER_ENVIRONMENT,
    PEER_SCRIPT,
    replay_cluster,
)
from benchmarks.tables import median_and_range, print_heading, print_row


class Cost(NamedTuple):
    """This is the figure by which a workload is judged."""

    key: str  # In the output of load.py.
    unit: str


SERVERS = {
    "callgate": "Callgate",
    "tenants": "Callgate with tenants",
    "rust": "vllm-rs",
    "python": "vLLM Python",
}
VLLM_FRONT_ENDS = ("rust", "python")
VLLM_PORT = 18_400
WORKLOADS = {
    "chat": Cost("cpu_us_per_token", "µs a token"),
    "write": Cost("cpu_us_per_token", "µs a token"),
    "agent": Cost("cpu_ms_per_request", "ms a request"),
}
LOAD_SCRIPT = Path(__file__).with_name("load.py")


def run_load(command):
    """Run a command that prints the results of load.py, and return the cost of each workload."""
    environment = PEER_ENVIRONMENT | {"API_KEY": API_KEY}
    output = subprocess.check_output([str(word) for word in command], env=environment, text=True)
    costs = {}
    for line in output.splitlines():
        result = json.loads(line)
        workload = result["workload"]
        costs[workload] = result[WORKLOADS[workload].key]
    return costs


def measure_server(server):
    """Start one of `SERVERS`, and return the cost of each workload on it."""
    if server in VLLM_FRONT_ENDS:
        return run_load([PEER_SCRIPT, server, VLLM_PORT])
    with replay_cluster(tenants=server == "tenants") as cluster:
        arguments = ["run", cluster.port, MODEL_NAME, *cluster.pids]
        return run_load([sys.executable, LOAD_SCRIPT, *arguments])


def print_table(costs):
    """Print a row for each server. `costs[server][workload]` lists the cost in each run."""
    titles = [f"`{workload}`, {cost.unit}" for workload, cost in WORKLOADS.items()]
    print_heading("Server", *titles, "To `vllm-rs`")
    for server in costs:
        cells = []
        ratios = []
        for workload in WORKLOADS:
            runs = costs[server][workload]
            cells.append(median_and_range(runs, digits=1))
            ratio = statistics.median(runs) / statistics.median(costs["rust"][workload])
            ratios.append(f"{ratio:.2f}")
        print_row(SERVERS[server], *cells, ", ".join(ratios))


def plot(costs, path):
    """Save a bar chart of the median costs, with a panel for each workload."""
    names = [SERVERS[server] for server in costs]
    colours = ["grey" if server in VLLM_FRONT_ENDS else "tab:blue" for server in costs]
    figure = Figure(figsize=(10, 2), layout="constrained")
    panels = figure.subplots(nrows=1, ncols=len(WORKLOADS), sharey=True)
    for axes, (workload, cost) in zip(panels, WORKLOADS.items(), strict=True):
        medians = [statistics.median(costs[server][workload]) for server in costs]
        bars = axes.barh(names, medians, color=colours)
        axes.bar_label(bars, fmt="%.0f", padding=2)
        axes.set_title(f"{workload}: CPU {cost.unit}")
        axes.set_xlim(0, 1.15 * max(medians))  # With room for the longest bar's label.
        axes.set_ylim(len(medians) - 0.5, -0.5)  # The first server is at the top.
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--without", nargs="+", choices=["tenants", "python"], default=[])
    parser.add_argument("--plot", type=Path, metavar="FILE")
    options = parser.parse_args()

    servers = [server for server in SERVERS if server not in options.without]
    costs = {server: defaultdict(list) for server in servers}
    for _ in range(options.runs):
        for server in servers:
            measured = measure_server(server)
            print(server, measured, file=sys.stderr)
            for workload in WORKLOADS:
                costs[server][workload].append(measured[workload])
    print_table(costs)
    if options.plot:
        plot(costs, options.plot)


if __name__ == "__main__":
    main()
