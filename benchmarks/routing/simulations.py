"""This module has the simulator's experiments, and prints their tables."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

from benchmarks.routing.results import print_results, print_results_heading
from benchmarks.routing.simulated_replica import CACHE_TOKENS
from benchmarks.routing.simulator import Setup, Simulation
from benchmarks.routing.traces import agents, conversations
from callgate_router.routing import cost

_SECONDS = 1800
_AGENTS = 96  # For eight replicas.


def simulate(workload, setup, seed, half="reporting", agent_count=_AGENTS):
    size = setup.replicas // 8
    if workload == "conversations":
        clients = conversations(half, _SECONDS, copies=size)
    else:
        clients = agents(half, agent_count * size, seed)
    return Simulation(setup, _SECONDS, seed).run(clients)


def report(runs):
    """Print all tables. Return the results of 8 replicas and 4 routers, by workload and rule."""
    for_plot = {}
    with ProcessPoolExecutor() as pool:

        def run(workload, setup, **options):
            seeds = range(runs if setup.replicas == 8 else max(1, runs // 3))
            return list(pool.map(partial(simulate, workload, setup, **options), seeds))

        print_results_heading("Workload", "Replicas", "Routers", "Rule")
        for workload, replicas, routers in product(("conversations", "agents"), (8, 64), (1, 4)):
            setup = Setup(replicas=replicas, routers=routers)
            by_hash = run(workload, setup._replace(rule="hash"))
            by_cost = run(workload, setup)
            print_results([workload, replicas, routers, "hash"], by_hash)
            print_results([workload, replicas, routers, "cost"], by_cost, baseline=by_hash)
            if (replicas, routers) == (8, 4):
                for_plot[workload] = {"Callgate, cost": by_cost, "Callgate, hash": by_hash}
        with_host_tier = Setup(routers=4, host_tokens=4 * CACHE_TOKENS)
        print_results(["agents", 8, 4, "cost, host tier"], run("agents", with_host_tier))

        print_results_heading("Agents", "Longest hold, s")
        for number, max_hold_s in product((128, 160, 208), (0, Setup().max_hold_s)):
            setup = Setup(routers=4, max_hold_s=max_hold_s)
            print_results([number, max_hold_s], run("agents", setup, agent_count=number))
    return for_plot


def tune(runs):
    """Compare the rule's weights on the half of each trace that is never reported."""
    print_results_heading("Workload", "Fill", "Open token")
    for workload in ("conversations", "agents"):
        for weights in product((2, 6, 24), (0.005, 0.02, 0.06)):
            cost.FILL_WEIGHT, cost.OPEN_TOKEN_COST = weights
            results = [simulate(workload, Setup(), seed, half="tuning") for seed in range(runs)]
            print_results([workload, *weights], results)
