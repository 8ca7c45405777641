"""This benchmark looks for leaks. It prints a cluster's memory as it answers 100,000 requests.

Some of the requests are refused and some are abandoned, since those end on paths of their own.
"""

import asyncio
import json
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from benchmarks.frontend.load import TOOLS, new_session
from benchmarks.tables import print_heading, print_row
from tests.support.models import GRANITE
from tests.support.samples import hermes, user, write_script
from tests.support.servers import cluster
from tests.support.tenants import access, valkey

ROUNDS = 5
REQUESTS_PER_ROUND = 20_000
CLIENTS = 64
# Each column of the table sums the processes that have this text in their title.
PROCESS_TITLES = {"Router": "callgate:router", "Engine": ":engine-", "All processes": ""}
SCRIPT = {"#long": "word " * 999, "#call": hermes("f", a=1), "": "Hello."}


class Case(NamedTuple):
    """A case is one type of request, and how it should end."""

    stream: bool
    tools: bool = False
    cue: str = "#hello"  # It selects the reply in SCRIPT.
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
    Case(stream=True),
    Case(stream=False),
    Case(stream=True, cue="#long", abandoned=True),
    Case(stream=False),
]


async def send_request(session, url, number):
    case = CASES[number % len(CASES)]
    body = {
        "messages": user(f"{number} {case.cue}"),
        "stream": case.stream,
        "tools": TOOLS[:1] if case.tools else [],
    }
    if case.unknown_model:
        body["model"] = f"unknown{number}"  # A new name each time, which nothing may keep.
    if case.logprobs:
        body["logprobs"] = True
    async with session.post(url, json=body, headers={"x-api-key": "a"}) as response:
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


def write_config(folder, store):
    model = {
        "model": GRANITE,
        "engine": "replay",
        "replay": write_script(folder / "script", SCRIPT),
        "replay_step_ms": 5,
        "prompt_cache_mb": 1,  # A larger cache would take long to fill, and look like a leak.
    }
    tenants = access(a={"limits": {"tokens_per_minute": 10**9, "concurrent_requests": 1000}})
    config = {"models": [model], "store": store.url, "usage_log": "usage"} | tenants
    config_file = folder / "config"
    config_file.write_text(json.dumps(config))
    return config_file


def measure_rounds():
    """After each round, yield the number of requests so far and the memory for each column."""
    with (
        tempfile.TemporaryDirectory() as folder,
        valkey() as store,
        cluster("--config", write_config(Path(folder), store)) as server,
    ):
        sent = 0
        for _ in range(ROUNDS):
            asyncio.run(send_requests(server.url, range(sent, sent + REQUESTS_PER_ROUND)))
            sent += REQUESTS_PER_ROUND
            yield sent, [memory_mib(server.descendants(title)) for title in PROCESS_TITLES.values()]


def main():
    with redirect_stdout(None):  # `cluster` prints the server's log as it ends.
        rounds = list(measure_rounds())
    print_heading("Requests", *(f"{name}, MiB" for name in PROCESS_TITLES))
    for sent, sizes in rounds:
        print_row(f"{sent:,}", *(f"{size:.0f}" for size in sizes))


if __name__ == "__main__":
    main()
