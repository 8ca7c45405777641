"""The CPU that Callgate and vLLM's two front ends take for the same replies, in alternating runs.

Every process counts: all of Callgate's and Valkey, and each front end with the mock of its engine core.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.replayed import KEY, PEER, WITH_THIS_PYTHON, replayed

SERVERS = {"callgate": "Callgate", "tenants": "Callgate with tenants", "rust": "vllm-rs", "python": "vLLM Python"}
WORKLOADS = {
    "chat": ("cpu_us_per_token", "µs a token"),
    "write": ("cpu_us_per_token", "µs a token"),
    "agent": ("cpu_ms_per_request", "ms a request"),
}


def measure(*command):
    environment = WITH_THIS_PYTHON | {"API_KEY": KEY}
    lines = subprocess.check_output(list(map(str, command)), env=environment, text=True).splitlines()
    return {row["workload"]: row[WORKLOADS[row["workload"]][0]] for row in map(json.loads, lines)}


def run(server):
    if server in ("rust", "python"):
        result = measure(PEER, server, 18_400)
    else:
        with replayed(tenants=server == "tenants") as own:
            result = measure(sys.executable, PEER.with_name("load.py"), "run", own.port, "peer", *own.pids)
    print(server, result, file=sys.stderr)
    return result


def print_table(figures):
    """`figures` has the runs of each server and workload."""
    print("| Server |", " | ".join(f"`{name}`, {unit}" for name, (_, unit) in WORKLOADS.items()), "| To `vllm-rs` |")
    print("| --- " * 5 + "|")
    for server, runs in figures.items():
        cells = [f"{statistics.median(each):.1f} ({min(each):.1f} to {max(each):.1f})" for each in runs.values()]
        ratios = [statistics.median(runs[name]) / statistics.median(figures["rust"][name]) for name in WORKLOADS]
        print("|", " | ".join([SERVERS[server], *cells, ", ".join(f"{ratio:.2f}" for ratio in ratios)]), "|")


def plot(figures, path):
    figure = Figure(figsize=(10, 2), layout="constrained")
    for axes, (name, (_, unit)) in zip(figure.subplots(1, 3, sharey=True), WORKLOADS.items(), strict=True):
        medians = [statistics.median(runs[name]) for runs in figures.values()]
        colours = ["grey" if server in ("rust", "python") else "tab:blue" for server in figures]
        axes.bar_label(axes.barh([SERVERS[each] for each in figures], medians, color=colours), fmt="%.0f", padding=2)
        axes.set(title=f"{name}: CPU {unit}", xlim=(0, 1.15 * max(medians)), ylim=(len(medians) - 0.5, -0.5))
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--without", nargs="+", choices=["tenants", "python"], default=[])
    parser.add_argument("--plot", type=Path, metavar="FILE")
    options = parser.parse_args()
    servers = [server for server in SERVERS if server not in options.without]
    rounds = [{server: run(server) for server in servers} for _ in range(options.runs)]
    figures = {server: {name: [each[server][name] for each in rounds] for name in WORKLOADS} for server in servers}
    print_table(figures)
    if options.plot:
        plot(figures, options.plot)


if __name__ == "__main__":
    main()
