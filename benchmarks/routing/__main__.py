"""This benchmark measures how well routers place prompts. Only `vllm` has real workers.

With no part named, it runs `choose`, `simulate` and `peers`. It needs the traces of traces.py.
"""

import argparse
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import uvloop
from matplotlib.figure import Figure

from benchmarks.routing import choosing, peers, real_vllm, simulations, traces
from benchmarks.routing.load import play
from benchmarks.routing.results import print_results, print_results_heading
from benchmarks.routing.workers import SCALE

PARTS = ("choose", "simulate", "peers", "tune", "vllm", "install-peers")
_TRACE_SECONDS = {"conversations": 360, "agents": 720}


def compare_routers(routers, runs):
    """Run the routers in turn, `runs` times over. Return the results by workload and router."""
    results = {workload: defaultdict(list) for workload in _TRACE_SECONDS}
    for seed in range(runs):
        for router in routers:
            with peers.serving(router) as url:
                for workload, seconds in _TRACE_SECONDS.items():
                    if workload == "conversations":
                        clients = traces.conversations("reporting", seconds)
                    else:
                        clients = traces.agents("reporting", 96, seed)
                    # The hash would take all agents' completions for one, as they begin alike.
                    as_chat = (router, workload) == ("Callgate, hash", "agents")
                    result = uvloop.run(play(url, clients, seconds, SCALE, workload, as_chat))
                    print(router, workload, result, file=sys.stderr, flush=True)
                    results[workload][router].append(result)
    print_results_heading("Workload", "Router")
    for workload, by_router in results.items():
        for router, own in by_router.items():
            print_results([workload, router], own, baseline=by_router.get("Callgate, hash"))
    return results


def plot(results_by_part, path):
    """Save the mean times to the first token as bars, with their ranges over the runs."""
    heights = [len(results["agents"]) for results in results_by_part.values()]
    figure = Figure(figsize=(10, 1.2 + 0.45 * sum(heights)), layout="constrained")
    figure.suptitle("Mean time to the first token, in seconds, on eight modelled workers")
    rows = figure.subplots(len(heights), 2, sharey="row", squeeze=False, height_ratios=heights)
    for row, (part, results) in zip(rows, results_by_part.items(), strict=True):
        for axes, (workload, by_router) in zip(row, results.items(), strict=True):
            for place, (router, runs) in enumerate(by_router.items()):
                means = [run.mean_s for run in runs]
                median = statistics.median(means)
                spread = [[median - min(means)], [max(means) - median]]
                colour = "tab:blue" if router == "Callgate, cost" else "darkgrey"
                axes.bar_label(
                    axes.barh(place, median, xerr=spread, color=colour), fmt="%.2f", padding=3
                )
            axes.set_yticks(range(len(by_router)), list(by_router))
            axes.set_ylim(len(by_router) - 0.5, -0.5)
            axes.margins(x=0.12)
            axes.set_title(f"{part}: {workload}", fontsize=10)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS)
    parser.add_argument("--runs", type=int, default=2, help="of each router in `peers`")
    parser.add_argument("--seeds", type=int, default=6, help="of each simulation, and of `vllm`")
    parser.add_argument("--routers", nargs="+", choices=peers.ROUTERS, default=peers.ROUTERS)
    parser.add_argument("--traces", type=Path, default=traces.FOLDER, metavar="FOLDER")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    options = parser.parse_args()
    parts = [options.part] if options.part else PARTS[:3]
    traces.FOLDER = options.traces
    if {"simulate", "peers", "tune"} & set(parts) and not traces.FOLDER.is_dir():
        parser.error(f"there are no traces in {traces.FOLDER}: give --traces")

    for_plot = {}
    if "install-peers" in parts:
        peers.install()
    if "choose" in parts:
        choosing.report()
    if "tune" in parts:
        simulations.tune(options.seeds)
    if "simulate" in parts:
        for_plot["Simulated, 4 routers"] = simulations.report(options.seeds)
    if "peers" in parts:
        for_plot["Real routers, at a quarter of the size"] = compare_routers(
            options.routers, options.runs
        )
    if "vllm" in parts:
        real_vllm.report(options.seeds)
    if options.plot and for_plot:
        plot(for_plot, options.plot)


if __name__ == "__main__":
    main()
