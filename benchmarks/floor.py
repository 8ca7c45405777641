"""The least CPU that a token's path can take, with no work on the token itself.

It measures waking for a step, the step's message from engine to router, and a write to a client.
"""

import asyncio
import socket
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import uvloop

from benchmarks.tables import print_heading, print_row
from callgate_deployments.channel.engine_end import AllLinks, RouterLink
from callgate_deployments.channel.router_end import EngineLink, RouterSocket
from callgate_deployments.engines.interface import EngineInfo
from callgate_router.core.engine import Finished, Generation, Sampling, Tokens
from callgate_router.core.ids import pack_ids

STEP_S = 0.02
STEPS = 200
RUNS = 5
STREAMS = 256
CHUNK = b"x" * 250


def nothing(*_):
    pass


async def step_us(work):
    start = time.process_time()
    for _ in range(STEPS):
        work()
        await asyncio.sleep(STEP_S)
    return (time.process_time() - start) / STEPS * 1e6


def engine(address):
    class Ticking:
        def __init__(self):
            self.spent = asyncio.Future()

        async def generate(self, generation, emit):
            self.spent.set_result(await step_us(lambda: emit(Tokens([0]))))
            emit(Finished("length", []))

    async def run():
        ticking = Ticking()
        info = EngineInfo(revision=None, context_length=STEPS + 1, slots=1)
        link = RouterLink(address=address, engine=ticking, info=info, all_links=AllLinks())
        await link.serve(heartbeat_s=1)
        return ticking.spent.result()

    return uvloop.run(run())


async def message_us(pool):
    """A message's microseconds in the engine, with waking, and in the router."""
    router_socket = RouterSocket("127.0.0.1")
    opened = asyncio.Event()
    link = EngineLink(router_socket, opened.set)
    sending = pool.submit(engine, link.address)
    await asyncio.wait_for(opened.wait(), 30)
    start = time.process_time()
    await link.generate(Generation("id", pack_ids([0]), Sampling()), nothing)
    receiving = (time.process_time() - start) / STEPS * 1e6
    router_socket.close()
    return sending.result(), receiving


def client(port):
    async def run():
        async def read():
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            size = len(await reader.read())
            writer.close()
            return size

        return await asyncio.gather(*(read() for _ in range(STREAMS)))

    return uvloop.run(run())


async def write_us(pool):
    def write():
        for each in clients:
            each.send(CHUNK)

    with socket.create_server(("127.0.0.1", 0), backlog=STREAMS) as listener, ExitStack() as stack:
        reading = pool.submit(client, listener.getsockname()[1])
        clients = [stack.enter_context(listener.accept()[0]) for _ in range(STREAMS)]
        for each in clients:
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        spent = await step_us(write)
    assert reading.result() == [STEPS * len(CHUNK)] * STREAMS
    return spent / STREAMS


async def run(pool):
    return await step_us(nothing), *await message_us(pool), await write_us(pool)


if __name__ == "__main__":
    names = (
        "Waking for a step",
        "Waking and sending a step of one token, in an engine",
        "Receiving it, in a router",
        f"A write to each of {STREAMS} clients, for one token",
    )
    with ProcessPoolExecutor(1) as pool:
        pool.submit(nothing).result()  # It is forked before there is any socket.
        runs = [uvloop.run(run(pool)) for _ in range(RUNS)]
    print_heading("Part", "µs")
    for name, figures in zip(names, zip(*runs, strict=True), strict=True):
        print_row(name, f"{statistics.median(figures):.0f}")
