"""This benchmark measures a router's CPU in front of 10, 100 and 1,000 stand-in replicas.

This process has the real choice of a replica, the links and the channel, but no HTTP and no
parsing. A second process has the replicas' real queues and ends of the channel. A pipe between the
two takes the place of Serve's calls, whose own cost is therefore not counted.
"""

import argparse
import asyncio
import multiprocessing
import os
import time
from itertools import count

import uvloop

from benchmarks.tables import median_and_range, print_heading, print_row
from tests.support.fleet import StandInReplicas, StandInRouter, allow_many_sockets
from tests.support.prompts import generation_of, random_ids

_PROMPT = random_ids(seed=0, count=2000)
_REQUESTS = 1000
_REQUESTS_AT_ONCE = 8
_STREAMS = 256
_TOKENS = 150
_RESTING_S = 5
_LINKS_CLOSED_AFTER_S = 33


def serve_replicas(pipe):
    """Run the link that each message asks for, or end it if the message has only its number."""

    async def serve():
        replicas, links = StandInReplicas(), {}

        def read():
            number, *arguments = pipe.recv()
            if arguments:
                links[number] = asyncio.create_task(replicas.link(*arguments))
            else:
                links.pop(number).cancel()

        asyncio.get_running_loop().add_reader(pipe.fileno(), read)
        await asyncio.Future()

    allow_many_sockets()
    uvloop.run(serve())


async def cpu_s_of(work):
    before = time.process_time()
    await work
    return time.process_time() - before


async def send(router, generations, at_once):
    async def send_in_turn(share):
        for generation in share:
            await router.engine.generate(generation, lambda update: None)

    await asyncio.gather(*(send_in_turn(generations[start::at_once]) for start in range(at_once)))


async def cpu_s_of_requests(router, number, tokens, at_once):
    """Each request is a new conversation."""
    generations = [
        generation_of(_PROMPT, max_tokens=tokens, affinity=os.urandom(16)) for _ in range(number)
    ]
    return await cpu_s_of(send(router, generations, at_once)) / number


async def percent_of_a_core_at_rest():
    return 100 * await cpu_s_of(asyncio.sleep(_RESTING_S)) / _RESTING_S


async def measure(pipe, size, runs):
    numbers = count()

    async def link(*arguments):
        number = next(numbers)
        pipe.send((number, *arguments))
        try:
            await asyncio.Future()
        finally:
            pipe.send((number,))

    router = StandInRouter(link, size)
    first_s = await cpu_s_of_requests(router, _REQUESTS, tokens=1, at_once=_REQUESTS_AT_ONCE)
    request_ms, token_us = [], []
    for _ in range(runs):
        request_s = await cpu_s_of_requests(router, _REQUESTS, tokens=1, at_once=_REQUESTS_AT_ONCE)
        stream_s = await cpu_s_of_requests(router, _STREAMS, tokens=_TOKENS, at_once=_STREAMS)
        request_ms.append(1e3 * request_s)
        token_us.append(1e6 * (stream_s - request_s) / _TOKENS)
    busy_links, after_load = router.link_count, await percent_of_a_core_at_rest()
    await asyncio.sleep(_LINKS_CLOSED_AFTER_S - _RESTING_S)
    at_rest = [await percent_of_a_core_at_rest() for _ in range(runs)]
    print_row(
        size,
        f"{1e3 * first_s:.2f}",
        median_and_range(request_ms, 2),
        median_and_range(token_us, 1),
        f"{after_load:.1f}, with {busy_links} links",
        f"{median_and_range(at_rest, 1)}, with {router.link_count} links",
    )
    await router.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    allow_many_sockets()
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    context.Process(target=serve_replicas, args=(far_end,), daemon=True).start()
    print_heading(
        *("Replicas", "The first requests, ms each", "A request, ms", "A token, µs"),
        *("Just after the load, % of a core", "At rest, % of a core"),
    )
    for size in options.sizes:
        uvloop.run(measure(pipe, size, options.runs))


if __name__ == "__main__":
    main()
