"""This benchmark compares the CPU that Callgate and vLLM's front ends take for the same replies.

All servers are up at once, and take short turns. Every process counts: all of Callgate's and
Valkey, and each front end together with the mock of its engine core. PostgreSQL does not.
"""

import argparse
import asyncio
import statistics
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from benchmarks.frontend import load
from benchmarks.frontend.peers import front_end
from benchmarks.meters import CpuMeter, PerfMeter
from benchmarks.replay_cluster import replay_cluster
from benchmarks.tables import median_and_interval, median_and_range, print_heading, print_row

PEER = "`vllm-rs`"
SERVERS = {
    "callgate": ("Callgate", partial(replay_cluster, database="sqlite")),
    "rust": (PEER, partial(front_end, "rust")),
    "tenants": ("Callgate with tenants", partial(replay_cluster, True, "postgresql")),
    "python": ("vLLM Python", partial(front_end, "python")),
}
WORKLOADS = {"chat": load.chat, "write": load.write, "agent": load.agent}
_LAST_WRITES_S = 1.2  # Callgate writes its records once a second, and that belongs to the turn.


class Turn(NamedTuple):
    """One server's run of a workload."""

    server: str
    seconds: float
    divisor: float  # It turns a count into thousands for a token, or millions for a request.
    counts: dict[str, float]  # What each server's meter has counted, the idle ones' too.


def take_turn(workload, name, servers, make_meter):
    meters = {each: make_meter(server.pids) for each, server in servers.items()}
    started_at = time.monotonic()
    client = asyncio.run(load.run(WORKLOADS[workload], servers[name].port))
    time.sleep(_LAST_WRITES_S)
    seconds = time.monotonic() - started_at
    counts = {each: meter.stop() for each, meter in meters.items()}
    tokens = client.checked_tokens()
    divisor = 1e6 * len(client.replies) if workload == "agent" else 1e3 * tokens
    return Turn(name, seconds, divisor, counts)


def net_costs(name, turns):
    """Return a server's cost in each of its turns, less its idle work in as long a time.

    That is measured in the other servers' turns, since waking up costs less on a busy machine.
    """
    idle = [turn for turn in turns if turn.server != name]
    idle_rate = sum(turn.counts[name] for turn in idle) / sum(turn.seconds for turn in idle)
    return [
        (turn.counts[name] - idle_rate * turn.seconds) / turn.divisor
        for turn in turns
        if turn.server == name
    ]


def measure(servers, workloads, rounds, make_meter):
    """Return `costs[server][workload]`, which lists the cost in each round."""
    costs = defaultdict(dict)
    for workload in workloads:
        order, turns = list(servers), []
        for _ in range(rounds):
            turns += [take_turn(workload, name, servers, make_meter) for name in order]
            order.reverse()  # So that a machine whose speed drifts favours none.
        for name in servers:
            costs[name][workload] = net_costs(name, turns)
            print(workload, name, *(f"{x:.1f}" for x in costs[name][workload]), file=sys.stderr)
    return costs


def title_of(workload, event=None):
    if workload == "agent":
        return f"{f'millions of {event}' if event else 'ms'} a request"
    return f"{f'thousands of {event}' if event else 'µs'} a token"


def print_tables(costs, event=None):
    """Print the costs, and then their ratios to the peer's in the same round."""
    workloads = list(costs[PEER])
    print_heading("Server", *(f"`{each}`, {title_of(each, event)}" for each in workloads))
    for name, own in costs.items():
        print_row(name, *(median_and_range(own[each], digits=1) for each in workloads))
    print()
    print_heading(f"Ratio to {PEER}", *(f"`{each}`" for each in workloads))
    for name, own in costs.items():
        if name != PEER:
            pairs = [zip(own[each], costs[PEER][each], strict=True) for each in workloads]
            ratios = [[cost / peer for cost, peer in each] for each in pairs]
            print_row(name, *(median_and_interval(each, digits=2) for each in ratios))
    print()


def plot(costs, path):
    """Save a bar chart of the median costs, with a panel for each workload."""
    names = sorted(costs, key=lambda name: not name.startswith("Callgate"))
    labels = [name.strip("`") for name in names]
    colours = ["tab:blue" if name.startswith("Callgate") else "grey" for name in names]
    figure = Figure(figsize=(10, 2), layout="constrained")
    [panels] = figure.subplots(ncols=len(costs[PEER]), sharey=True, squeeze=False)
    for axes, workload in zip(panels, costs[PEER], strict=True):
        medians = [statistics.median(costs[name][workload]) for name in names]
        bars = axes.barh(labels, medians, color=colours)
        axes.bar_label(bars, fmt="%.1f", padding=2)
        axes.set_title(f"{workload}: CPU {title_of(workload)}")
        axes.set_xlim(0, 1.2 * max(medians))  # With room for the longest bar's label.
        axes.set_ylim(len(medians) - 0.5, -0.5)  # The first server is at the top.
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--without", nargs="+", choices=["tenants", "python"], default=[])
    parser.add_argument(
        "--event", default="instructions", help="what `perf stat` counts too, where it can"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE")
    options = parser.parse_args()

    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(start())
            for key, (name, start) in SERVERS.items()
            if key not in options.without
        }
        for server in servers.values():
            asyncio.run(load.run(load.warm_up, server.port))
        costs = measure(servers, options.workloads, options.rounds, CpuMeter)
        print_tables(costs)
        if options.plot:
            plot(costs, options.plot)
        # In rounds of their own, since counting makes every switch between processes slower.
        if PerfMeter.can_count(options.event):
            meter = partial(PerfMeter, options.event)
            print_tables(measure(servers, options.workloads, options.rounds, meter), options.event)
        else:
            print(f"This machine cannot count {options.event}.")


if __name__ == "__main__":
    main()
