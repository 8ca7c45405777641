"""The memory of a cluster over 100,000 requests, of which some are refused and some abandoned."""

import asyncio
import json
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.frontend.load import TOOLS, new_session
from tests.models import GRANITE
from tests.samples import hermes, user, write_script
from tests.servers import cluster
from tests.tenants import access, valkey

ROUNDS, REQUESTS, AT_ONCE = 5, 20_000, 64
PROCESSES = {"Router": "callgate:router", "Engine": "callgate:engine", "All processes": ""}


async def ask(session, url, number):
    kind = number % 10
    body = {"messages": user(f"{number} #{kind}"), "stream": kind % 2 == 0, "tools": TOOLS[:1] * (kind < 4)}
    body |= {1: {"model": f"unknown{number}"}, 3: {"logprobs": True}}.get(kind, {})
    async with session.post(url, json=body, headers={"x-api-key": "a"}) as response:
        assert response.status == {1: 404, 3: 400}.get(kind, 200), await response.text()
        response.close() if kind == 8 else await response.read()


async def drive(url, numbers):
    async def client():
        for number in numbers:
            await ask(session, f"{url}/v1/chat/completions", number)

    async with new_session() as session:
        await asyncio.gather(*(client() for _ in range(AT_ONCE)))


def rounds():
    with tempfile.TemporaryDirectory() as folder, valkey() as store:
        script = write_script(Path(folder, "script"), {"#8": "word " * 999, "#0": hermes("f", a=1), "": "Hello."})
        # The prompt cache has a budget of its own, which it would take long to fill.
        model = {"model": GRANITE, "engine": "replay", "replay": script, "replay_step_ms": 5, "prompt_cache_mb": 1}
        tenants = access(a={"limits": {"tokens_per_minute": 10**9, "concurrent_requests": 1000}})
        config = {"models": [model], "store": store.url, "usage_log": "usage"} | tenants
        Path(folder, "config").write_text(json.dumps(config))
        with cluster("--config", Path(folder, "config")) as server:
            for done in range(REQUESTS, (ROUNDS + 1) * REQUESTS, REQUESTS):
                asyncio.run(drive(server.url, iter(range(done - REQUESTS, done))))
                groups = [server.descendants(title) for title in PROCESSES.values()]
                yield done, [sum(each.memory_full_info().uss for each in group) / 2**20 for group in groups]


if __name__ == "__main__":
    with redirect_stdout(None):
        rows = list(rounds())
    print("| Requests |", " | ".join(f"{name}, MiB" for name in PROCESSES), "|\n" + "| --- " * 4 + "|")
    for done, sizes in rows:
        print(f"| {done:,} |", " | ".join(f"{size:.0f}" for size in sizes), "|")
