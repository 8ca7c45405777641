"""Latency, memory, idle CPU and start-up, and the cost of a token as streams and replicas are added."""

import asyncio
import statistics
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from functools import partial
from itertools import product

import psutil

from benchmarks.frontend.load import Client, chat, idle_cores, measure, new_session, prose, user
from benchmarks.replayed import replayed
from tests.servers import wait_for

STEP_S, RUNS = 0.02, 3
STREAMS = (64, 256, 512, MOST_STREAMS := 2560)
serve = partial(replayed, max_running_requests=MOST_STREAMS)


def request(session, server, number, **fields):
    body = {"messages": [user(f"{prose((time.time(), number), 340)} #chat")], "stream": True, **fields}
    return session.post(f"{server.url}/v1/chat/completions", json=body, raise_for_status=True)


async def arrivals(session, server, number, **fields):
    """The seconds from asking to each token."""
    start, times = time.monotonic(), []
    async with request(session, server, number, **fields) as response:
        async for data in response.content.iter_any():
            times += [time.monotonic() - start] * (data.count(b'"content":') - data.count(b'"content":""'))
    return times


async def first_token_ms(server):
    """An idle replay engine gives its first token at once, so all of this time is added."""
    times = []
    async with new_session() as session:
        for number in range(50):
            times.append((await arrivals(session, server, number, max_tokens=1))[0])
            await asyncio.sleep(0.1)
    return 1000 * statistics.median(times)


async def delay_ms(server):
    """The 99th percentile of how much later than its stream's promptest a token comes, by the engine's clock."""

    async def client(place):
        await asyncio.sleep(place / 64)  # So that requests come and go all the time.
        for _ in range(3):
            times = await arrivals(session, server, place)
            offsets = [at - step * STEP_S for step, at in enumerate(times)]
            best = min(offsets)
            delays.extend(offset - best for offset in offsets)

    delays = []
    async with new_session() as session:
        await asyncio.gather(*map(client, range(256)))
    return 1000 * statistics.quantiles(delays, n=100)[-1]


async def token_us(server, streams, idle):
    async with new_session() as session:
        client = Client(session, server.port, "peer")
        return (await measure(partial(chat, streams=streams), client, server.pids, idle))["cpu_us_per_token"]


async def stream_kb(server):
    def memory():
        return sum(each.memory_full_info().uss for each in psutil.Process(server.process.pid).children(recursive=True))

    async with new_session() as session, AsyncExitStack() as streams:
        await arrivals(session, server, -1, max_tokens=1)
        before = memory()
        for number in range(MOST_STREAMS):
            await streams.enter_async_context(request(session, server, number))
        await asyncio.sleep(3)
        return (memory() - before) / MOST_STREAMS / 1000


def figures():
    with serve() as server:
        yield "Start-up, s", server.start_up_s
        yield "Time to first token, ms", asyncio.run(first_token_ms(server))
        yield "Idle CPU, % of a core", 100 * idle_cores(server.pids, 15)
        yield "p99 delay of a token at 256 streams, ms", asyncio.run(delay_ms(server))
    with serve(replay_step_ms=1000) as server:
        yield "Memory for an open stream, with its prompt, KB", asyncio.run(stream_kb(server))


def running_replicas(server):
    return server.http.get("/admin/status").json()["models"]["peer"]["states"].get("RUNNING")


def costs():
    """By replicas and streams. Both clusters are up and take turns, so that they meet the same noise."""
    runs = defaultdict(list)
    with serve() as one, serve(replicas=8) as eight:
        wait_for(lambda: running_replicas(eight) == 8, 300)  # It is healthy with the first one.
        servers = {1: one, 8: eight}
        idle = {replicas: idle_cores(server.pids, 15) for replicas, server in servers.items()}
        for _, streams, replicas in product(range(RUNS), STREAMS, servers):
            runs[replicas, streams].append(asyncio.run(token_us(servers[replicas], streams, idle[replicas])))
    return {replicas: [statistics.median(runs[replicas, streams]) for streams in STREAMS] for replicas in servers}


if __name__ == "__main__":
    print("| Figure | Value |\n| --- | --- |")
    for name, value in figures():
        print(f"| {name} | {value:.1f} |", file=sys.__stdout__, flush=True)
    print("\n| Replicas |", *(f"{streams} streams, µs a token |" for streams in STREAMS))
    print("| --- " * (len(STREAMS) + 1) + "|")
    for replicas, row in costs().items():
        print(f"| {replicas} |", *(f"{cost:.1f} |" for cost in row))
