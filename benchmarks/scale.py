"""This benchmark measures a cluster's overheads, and how they grow with streams and replicas.

The first table has start-up time, added latency, idle CPU and memory. The second has the CPU that
a token costs. The engine replays a script, so all of that is Callgate's own.
"""

import asyncio
import statistics
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from functools import partial
from itertools import product

import psutil

from benchmarks.frontend.load import MODEL_NAME, chat, chat_prompt, new_session, run, user
from benchmarks.meters import cpu_seconds, idle_cores
from benchmarks.replay_cluster import replay_cluster
from benchmarks.tables import print_heading, print_row
from tests.support.servers import wait_for

STEP_S = 0.02  # The replay engine's default time for a token.
RUNS = 3
IDLE_S = 15  # How long idle CPU is measured for.
MAX_STREAMS = 2560
STREAM_COUNTS = (64, 256, 512, MAX_STREAMS)

start_cluster = partial(replay_cluster, max_running_requests=MAX_STREAMS)


def open_stream(session, server, number, **fields):
    """Return the context manager of a streamed chat with a new prompt."""
    body = {"messages": [user(chat_prompt(number, "#words"))], "stream": True, **fields}
    return session.post(f"{server.url}/v1/chat/completions", json=body, raise_for_status=True)


async def token_arrivals(session, server, number, **fields):
    """Stream one chat, and return the seconds from the request to each of its tokens."""
    started = time.monotonic()
    arrivals = []
    async with open_stream(session, server, number, **fields) as response:
        async for data in response.content.iter_any():
            elapsed = time.monotonic() - started
            tokens = data.count(b'"content":') - data.count(b'"content":""')
            arrivals += [elapsed] * tokens
    return arrivals


async def first_token_ms(server):
    """Return the median time to the first token on an idle cluster.

    An idle replay engine gives its first token at once, so all of this time is added by Callgate.
    """
    seconds = []
    async with new_session() as session:
        for number in range(50):
            arrivals = await token_arrivals(session, server, number, max_tokens=1)
            seconds.append(arrivals[0])
            await asyncio.sleep(0.1)
    return 1000 * statistics.median(seconds)


async def p99_token_delay_ms(server):
    """Return the 99th percentile of how late a token arrives, with 256 streams open.

    The engine makes a token every `STEP_S`. The token of a stream that is earliest against that
    schedule is taken to have no delay, and the others are measured from it.
    """
    delays = []

    async def client(index):
        await asyncio.sleep(index / 64)  # So that requests come and go all the time.
        for _ in range(3):
            arrivals = await token_arrivals(session, server, index)
            offsets = [arrival - step * STEP_S for step, arrival in enumerate(arrivals)]
            earliest = min(offsets)
            delays.extend(offset - earliest for offset in offsets)

    async with new_session() as session:
        await asyncio.gather(*map(client, range(256)))
    return 1000 * statistics.quantiles(delays, n=100)[-1]


async def cpu_us_per_token(server, streams, idle):
    """Return the cost of a token in the `chat` workload, less that of `idle` cores."""
    cpu_before, started = cpu_seconds(server.pids), time.monotonic()
    client = await run(partial(chat, streams=streams), server.port)
    cpu_s = cpu_seconds(server.pids) - cpu_before - idle * (time.monotonic() - started)
    return 1e6 * cpu_s / client.checked_tokens()


def memory_bytes(server):
    """Return the memory that the cluster's processes have to themselves, without shared pages."""
    processes = psutil.Process(server.process.pid).children(recursive=True)
    return sum(process.memory_full_info().uss for process in processes)


async def kb_per_open_stream(server):
    async with new_session() as session, AsyncExitStack() as open_streams:
        await token_arrivals(session, server, number=-1, max_tokens=1)  # To warm up.
        before = memory_bytes(server)
        for number in range(MAX_STREAMS):
            await open_streams.enter_async_context(open_stream(session, server, number))
        await asyncio.sleep(3)
        return (memory_bytes(server) - before) / MAX_STREAMS / 1000


def measure_overheads():
    """Return the figures of the first table, by their titles."""
    figures = {}
    with start_cluster() as server:
        figures["Start-up, s"] = server.start_up_s
        figures["Time to first token, ms"] = asyncio.run(first_token_ms(server))
        figures["Idle CPU, % of a core"] = 100 * idle_cores(server.pids, IDLE_S)
        figures["p99 delay of a token at 256 streams, ms"] = asyncio.run(p99_token_delay_ms(server))
    with start_cluster(replay_step_ms=1000) as server:  # So slow that every stream stays open.
        kilobytes = asyncio.run(kb_per_open_stream(server))
        figures["Memory for an open stream, with its prompt, KB"] = kilobytes
    return figures


def running_replicas(server):
    status = server.http.get("/admin/status").json()
    return status["models"][MODEL_NAME]["states"].get("RUNNING")


def measure_token_costs():
    """Return, for 1 and for 8 replicas, the median cost of a token at each number of streams.

    Both clusters are up at once and take turns, so that they meet the same noise.
    """
    runs = defaultdict(list)
    with start_cluster() as small, start_cluster(replicas=8) as large:
        # It is healthy with one replica, so wait for the others.
        wait_for(lambda: running_replicas(large) == 8, 300)
        servers = {1: small, 8: large}
        idle = {replicas: idle_cores(server.pids, IDLE_S) for replicas, server in servers.items()}
        for _, streams, replicas in product(range(RUNS), STREAM_COUNTS, servers):
            cost = asyncio.run(cpu_us_per_token(servers[replicas], streams, idle[replicas]))
            runs[replicas, streams].append(cost)

    costs = {}
    for replicas in servers:
        costs[replicas] = [statistics.median(runs[replicas, streams]) for streams in STREAM_COUNTS]
    return costs


def main():
    print_heading("Figure", "Value")
    for title, value in measure_overheads().items():
        print_row(title, f"{value:.1f}")
    print()
    print_heading("Replicas", *(f"{streams} streams, µs a token" for streams in STREAM_COUNTS))
    for replicas, costs in measure_token_costs().items():
        print_row(replicas, *(f"{cost:.1f}" for cost in costs))


if __name__ == "__main__":
    main()
