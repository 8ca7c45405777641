"""This benchmark measures what tenants get from a cluster flooded to ten times its capacity.

First the tenant `flood` floods it, and the tenant `light` measures how long it waits. Then the
tenant `short` floods it too, with three times the weight and shorter replies. It should get three
times the tokens of `flood`.
"""

import asyncio
import itertools
import json
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.frontend.load import new_session
from benchmarks.tables import print_heading, print_row
from tests.support.models import SMALL
from tests.support.samples import user, write_script
from tests.support.servers import cluster
from tests.support.tenants import access

SLOTS_PER_REPLICA = 8
CLIENTS_PER_SLOT = 10
STEP_MS = 20
SETTLE_S = 8  # From the start of a flood until measuring begins.
MEASURE_S = 30
REPLY_TOKENS = {"flood": 100, "short": 25, "light": 5}
WEIGHTS = {"flood": 1, "short": 3, "light": 1}
_request_numbers = itertools.count()  # They make every prompt a new one.


class Result(NamedTuple):
    """These are the figures for one size of cluster."""

    idle_waits_ms: list[float]  # The light tenant's times to the first token.
    flooded_waits_ms: list[float]
    token_ratio: float  # The tokens of `short` over those of `flood`.


class Load:
    """A `Load` sends the tenants' requests, and counts the tokens that each tenant gets."""

    def __init__(self, session, url):
        self._session = session
        self._url = url
        self.tokens = Counter()

    async def stream_reply(self, tenant):
        """Stream one reply to its end, and return the seconds until its first token."""
        body = {
            "messages": user(str(next(_request_numbers))),
            "max_tokens": REPLY_TOKENS[tenant],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        headers = {"x-api-key": tenant}
        started = time.monotonic()
        first_token_s = None
        async with self._session.post(self._url, json=body, headers=headers) as response:
            response.raise_for_status()
            async for line in response.content:
                if first_token_s is None and b"word" in line:
                    first_token_s = time.monotonic() - started
                if b"total_tokens" in line:
                    chunk = json.loads(line.removeprefix(b"data:"))
                    self.tokens[tenant] += chunk["usage"]["total_tokens"]
        return first_token_s

    async def flood(self, tenant, clients):
        """Keep this many clients asking, one request after another, until it is cancelled."""
        # The clients' starts are spread over the time that the cluster needs to answer them all,
        # so that replies do not end in waves. All of them start before measuring does.
        round_s = CLIENTS_PER_SLOT * REPLY_TOKENS[tenant] * STEP_MS / 1000

        async def client(index):
            await asyncio.sleep((index / clients * round_s) % SETTLE_S)
            while True:
                await self.stream_reply(tenant)

        await asyncio.gather(*map(client, range(clients)))

    async def light_waits_ms(self, requests):
        """Return the times to the first token of the light tenant's requests, sent in turn."""
        return [1000 * await self.stream_reply("light") for _ in range(requests)]


async def measure(url, replicas):
    clients = CLIENTS_PER_SLOT * SLOTS_PER_REPLICA * replicas
    async with new_session() as session:
        load = Load(session, f"{url}/v1/chat/completions")
        idle_waits_ms = await load.light_waits_ms(requests=20)

        floods = [asyncio.create_task(load.flood("flood", clients))]
        await asyncio.sleep(SETTLE_S)
        flooded_waits_ms = await load.light_waits_ms(requests=40)

        floods.append(asyncio.create_task(load.flood("short", clients)))
        await asyncio.sleep(SETTLE_S)
        load.tokens.clear()
        await asyncio.sleep(MEASURE_S)

        failures = [flood.exception() for flood in floods if flood.done()]
        assert not failures, failures
        for flood in floods:
            flood.cancel()
    token_ratio = load.tokens["short"] / load.tokens["flood"]
    return Result(idle_waits_ms, flooded_waits_ms, token_ratio)


def run(replicas):
    """Start a cluster with this many engine replicas, and return its `Result`."""
    with tempfile.TemporaryDirectory() as folder:
        model = {
            "model": SMALL,
            "engine": "replay",
            "replay": write_script(Path(folder, "script"), {"": "word " * 200}),
            "replay_step_ms": STEP_MS,
            "replicas": replicas,
            "max_running_requests": SLOTS_PER_REPLICA,
        }
        tenants = access(**{name: {"weight": weight} for name, weight in WEIGHTS.items()})
        config_file = Path(folder, "config")
        config_file.write_text(json.dumps({"models": [model]} | tenants))
        with cluster("--config", config_file) as server:
            server.log_is_wanted = False
            time.sleep(5 * replicas)  # It is healthy with one replica, so wait for the others.
            return asyncio.run(measure(server.url, replicas))


def main():
    print_heading(
        "Replicas",
        "First token when idle, ms",
        "In the flood, median",
        "Longest",
        "Tokens at weights 3 to 1",
    )
    for replicas in (1, 4):
        result = run(replicas)
        print_row(
            replicas,
            f"{statistics.median(result.idle_waits_ms):.0f}",
            f"{statistics.median(result.flooded_waits_ms):.0f}",
            f"{max(result.flooded_waits_ms):.0f}",
            f"{result.token_ratio:.2f}",
        )


if __name__ == "__main__":
    main()
