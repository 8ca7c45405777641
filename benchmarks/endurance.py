"""This benchmark looks for leaks. It prints a cluster's memory as it answers 300,000 requests.

Some of the requests are refused and some are abandoned, since those end on paths of their own.
Others have images or long conversations. They use an adapter and a route too, all are recorded in
PostgreSQL, and each round has a batch.
"""

import asyncio
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import mixture
from benchmarks.frontend.load import TOOLS, new_session
from benchmarks.tables import print_heading, print_row
from tests.support import batches
from tests.support.databases import postgresql
from tests.support.samples import hermes, user
from tests.support.servers import cluster
from tests.support.tenants import access, valkey

ROUNDS = 15  # The router's cache of images is full within eleven.
REQUESTS_PER_ROUND = 20_000
CLIENTS = 64
BATCH_LINES = 1000
AGENTS = 16
STEPS_OF_AN_AGENT = 8
# Each column of the table sums the processes that have this text in their title.
PROCESS_TITLES = {"Router": "callgate:router", "Engine": ":engine-", "All processes": ""}
SCRIPT = {"#long": "word " * 999, "#call": hermes("f", a=1), "": "Hello."}


class Case(NamedTuple):
    """A case is one type of request, and how it should end."""

    stream: bool
    tools: bool = False
    cue: str = "#hello"  # It selects the reply in SCRIPT.
    has_image: bool = False
    is_agents: bool = False
    unknown_model: bool = False
    logprobs: bool = False  # The replay engine refuses them.
    abandoned: bool = False  # The client disconnects as soon as the reply has begun.
    status: int = 200


# The requests go through these in turn.
CASES = [
    Case(stream=True, tools=True, cue="#call"),
    Case(stream=False, tools=True, unknown_model=True, status=404),
    Case(stream=True, tools=True),
    Case(stream=False, tools=True, logprobs=True, status=400),
    Case(stream=True),
    Case(stream=False),
    Case(stream=True, has_image=True),
    Case(stream=True, tools=True, is_agents=True),
    Case(stream=True, cue="#long", abandoned=True),
    Case(stream=False),
]


def messages_of(case, number):
    if case.has_image:
        return mixture.with_image(case.cue, number)
    if case.is_agents:
        step, agent = divmod(number // len(CASES), AGENTS)
        return mixture.agents_turn(case.cue, agent, step % STEPS_OF_AN_AGENT)
    return user(f"{number} {case.cue}")


async def send_request(session, url, number):
    case = CASES[number % len(CASES)]
    body = {
        "model": mixture.NAMES[number % len(mixture.NAMES)],
        "messages": messages_of(case, number),
        "stream": case.stream,
        "tools": TOOLS[:1] if case.tools else [],
    }
    if case.unknown_model:
        body["model"] = f"unknown{number}"  # A new name each time, which nothing may keep.
    if case.logprobs:
        body["logprobs"] = True
    async with session.post(url, json=body) as response:
        assert response.status == case.status, await response.text()
        if case.abandoned:
            response.close()
        else:
            await response.read()


async def send_requests(url, numbers):
    unsent = iter(numbers)  # The clients share it, so each number is sent once.

    async def client():
        for number in unsent:
            await send_request(session, f"{url}/v1/chat/completions", number)

    async with new_session() as session:
        await asyncio.gather(*(client() for _ in range(CLIENTS)))


def memory_mib(processes):
    """Return the memory that the processes have to themselves, without shared pages."""
    return sum(process.memory_full_info().uss for process in processes) / 2**20


def write_config(folder, store, database):
    # Larger caches would take long to fill, and look like a leak.
    config = mixture.models_and_routes(folder, SCRIPT, replay_step_ms=5, prompt_cache_mb=8)
    config["router"] = {"body_cache_mb": 8}
    config |= access(a={"limits": {"tokens_per_minute": 10**10, "concurrent_requests": 1000}})
    config |= {"store": store.url, "database": database.url(), "usage_log": "usage"}
    config_file = folder / "config"
    config_file.write_text(json.dumps(config | {"state_dir": "state"}))
    return config_file


def run_round(server, numbers):
    batch = batches.submit(server, [batches.batch_line(line) for line in range(BATCH_LINES)])
    asyncio.run(send_requests(server.url, numbers))
    assert batches.ended(server, batch).request_counts.completed == BATCH_LINES


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        valkey() as store,
        postgresql() as database,
        cluster("--config", write_config(Path(folder), store, database), key="a") as server,
    ):
        server.log_is_wanted = False
        print_heading("Requests", *(f"{name}, MiB" for name in PROCESS_TITLES))
        for start in range(0, ROUNDS * REQUESTS_PER_ROUND, REQUESTS_PER_ROUND):
            sent = start + REQUESTS_PER_ROUND
            run_round(server, range(start, sent))
            sizes = [memory_mib(server.descendants(title)) for title in PROCESS_TITLES.values()]
            print_row(f"{sent:,}", *(f"{size:.0f}" for size in sizes))


if __name__ == "__main__":
    main()
