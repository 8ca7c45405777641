"""Streams on a cluster of several nodes, while engines and a node die, replicas scale and Valkey restarts.

Every reply must have the bytes of the undisturbed one, apart from its random ids, its time and comments.
"""

import asyncio
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import psutil

from benchmarks.frontend.load import TOOLS, prose
from tests.deployments.nodes import kill, nodes
from tests.models import GRANITE
from tests.samples import hermes, user, write_script
from tests.servers import wait_for
from tests.tenants import access, records, valkey

KINDS, AT_ONCE = 12, 100
SCRIPT = {
    f"#{kind:02}": f"{prose(kind, 20)} 🌧️\n"
    + hermes("write_file", path=f"{kind}.txt", content=f"東京 {prose(kind, 150)}")
    for kind in range(KINDS)
}
_RANDOM = re.compile(rb'(chatcmpl-|call_)\w+|"created":\d+|: waiting\n\n')


async def ask(session, url, number):
    body = {"messages": user(f"{number:05} #{number % KINDS:02}"), "tools": TOOLS, "stream": True}
    body |= {"stream_options": {"include_usage": True}, "tool_choice": "required" if number % 2 else "auto"}
    async with session.post(f"{url}/v1/chat/completions", json=body, headers={"x-api-key": "a"}) as response:
        return _RANDOM.sub(b"", await response.read())


async def drive(url, streams, disturb):
    """Asks for at least this many streams, and goes on until `disturb` has returned."""
    replies = {}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, force_close=True)) as session:
        disturbing = asyncio.create_task(asyncio.to_thread(disturb))

        async def client(place):
            await asyncio.sleep(place / 25)
            while len(replies) < streams or not disturbing.done():
                replies[number := len(replies)] = None
                replies[number] = await ask(session, url, number)

        await asyncio.gather(disturbing, *map(client, range(min(streams, AT_ONCE))))
    return replies


def run(streams, short=False):
    """Gives how many streams there were, how many went on on another replica, and those that differ."""
    with tempfile.TemporaryDirectory() as folder, valkey() as store, nodes() as cluster:
        log = Path(folder, "usage")
        model = {"name": "m", "model": GRANITE, "engine": "replay", "gpus_per_worker": 0.5}
        model |= {"replay": write_script(Path(folder, "script"), SCRIPT), "replicas": 2}
        limits = {"tokens_per_minute": 10**9, "concurrent_requests": 10 * AT_ONCE}
        config = access(a={"limits": limits}) | {"store": store.url, "usage_log": str(log)}
        config |= {"models": [model], "router": {"cpus": 3}}
        cluster.add(cpus=12)  # The only node that a router fits on.
        gpu_nodes = [cluster.add(gpus=1), cluster.add(gpus=1)]
        server = cluster.deploy(config)

        def engines(count):
            wait_for(lambda: len(cluster.replicas("engine-m")) == count, 300)
            time.sleep(3)
            return list(map(psutil.Process, cluster.replicas("engine-m")))

        def kill_an_engine(among):
            engine = engines(among)[0]
            engine.kill()
            wait_for(lambda: engine.pid not in cluster.replicas("engine-m"))

        def disturb():
            store.kill()
            engine = engines(2)[0]
            store.start()
            kill(next(node for node in gpu_nodes if engine in node.children(recursive=True)))
            [old] = cluster.replicas("router")
            wait_for(lambda: engine.pid not in cluster.replicas("engine-m"), 120)
            cluster.add(gpus=1)
            cluster.deploy(config | {"models": [model | {"replicas": 3}]})  # Replaces every replica, routers too.
            wait_for(lambda: old not in cluster.replicas("router"), 300)
            kill_an_engine(3)
            if not short:
                cluster.deploy(config)
                for _ in range(3):
                    kill_an_engine(2)

        expected = asyncio.run(drive(server.url, KINDS, lambda: None))
        assert all(b'"finish_reason":"tool_calls"' in reply for reply in expected.values())
        replies = asyncio.run(drive(server.url, streams, disturb))
        usage = records(log, len(expected) + len(replies))
    assert Counter(record["outcome"] for record in usage)["cancelled"] == 0
    different = [reply[-300:] for number, reply in replies.items() if reply != expected[number % KINDS]]
    return len(replies), sum(len(record["replicas"]) > 1 for record in usage), different


if __name__ == "__main__":
    count, resumed, different = run(1000)
    print(f"{count} streams, {resumed} went on on another replica, {len(different)} differ", *different[:5], sep="\n")
    sys.exit(bool(different))
