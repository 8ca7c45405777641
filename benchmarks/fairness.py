"""What tenants get from a cluster that one or two of them flood with ten times its capacity."""

import asyncio
import itertools
import json
import statistics
import tempfile
import time
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.frontend.load import new_session
from tests.models import SMOLLM
from tests.samples import user, write_script
from tests.servers import cluster
from tests.tenants import access

SLOTS, STEP_MS, SETTLE_S, SECONDS = 8, 20, 8, 30
LENGTHS = {"flood": 100, "short": 25, "light": 5}  # Tokens in a reply.
WEIGHTS = {"flood": 1, "short": 3, "light": 1}
NUMBERS = itertools.count()


class Load:
    def __init__(self, session, url):
        self._session, self._url = session, url
        self.tokens = Counter()

    async def ask(self, tenant):
        """Gives the seconds to the first token."""
        body = {"messages": user(str(next(NUMBERS))), "max_tokens": LENGTHS[tenant], "stream": True}
        body["stream_options"] = {"include_usage": True}
        start, first = time.monotonic(), None
        async with self._session.post(self._url, json=body, headers={"x-api-key": tenant}) as response:
            response.raise_for_status()
            async for line in response.content:
                if not first and b"word" in line:
                    first = time.monotonic() - start
                if b"total_tokens" in line:
                    self.tokens[tenant] += json.loads(line[5:])["usage"]["total_tokens"]
        return first

    async def flood(self, tenant, clients):
        async def client(place):
            await asyncio.sleep(place / clients * 10 * LENGTHS[tenant] * STEP_MS / 1000 % SETTLE_S)
            while True:
                await self.ask(tenant)

        await asyncio.gather(*map(client, range(clients)))

    async def waits(self, count):
        return [1000 * await self.ask("light") for _ in range(count)]


async def measure(url, replicas):
    async with new_session() as session:
        load = Load(session, f"{url}/v1/chat/completions")
        idle = await load.waits(20)
        floods = [asyncio.create_task(load.flood("flood", 10 * SLOTS * replicas))]
        await asyncio.sleep(SETTLE_S)
        light = await load.waits(40)
        floods.append(asyncio.create_task(load.flood("short", 10 * SLOTS * replicas)))
        await asyncio.sleep(SETTLE_S)
        load.tokens.clear()
        await asyncio.sleep(SECONDS)
        assert not any(task.done() for task in floods), [task.exception() for task in floods if task.done()]
        for task in floods:
            task.cancel()
    waits = (statistics.median(idle), statistics.median(light), max(light))
    return [str(replicas), *(f"{each:.0f}" for each in waits), f"{load.tokens['short'] / load.tokens['flood']:.2f}"]


def run(replicas):
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(None):
        script = write_script(Path(folder, "script"), {"": "word " * 200})
        model = {"model": SMOLLM, "engine": "replay", "replay": script, "replay_step_ms": STEP_MS}
        model |= {"replicas": replicas, "max_running_requests": SLOTS}
        tenants = access(**{name: {"weight": weight} for name, weight in WEIGHTS.items()})
        Path(folder, "config").write_text(json.dumps({"models": [model]} | tenants))
        with cluster("--config", Path(folder, "config")) as server:
            time.sleep(5 * replicas)  # It is healthy with the first replica.
            return asyncio.run(measure(server.url, replicas))


if __name__ == "__main__":
    print("| Replicas | First token when idle, ms | In the flood, median | Longest | Tokens at weights 3 to 1 |")
    print("| --- " * 5 + "|")
    for count in (1, 4):
        print("|", " | ".join(run(count)), "|")
