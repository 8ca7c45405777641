"""This benchmark checks that no reply changes while a cluster of several nodes is disturbed.

Clients stream tool calls while engines and a node are killed, replicas are replaced, and Valkey and
PostgreSQL restart. They use images, long conversations, an adapter and a route, and a batch runs
meanwhile. Every reply must have the same bytes as on the undisturbed cluster, apart from its random
ids, its time and keep-alive comments. The database must have counted each exactly once.
"""

import asyncio
import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import aiohttp
import psutil

from benchmarks import mixture
from benchmarks.frontend.load import TOOLS
from benchmarks.text import prose
from tests.support import batches
from tests.support.databases import postgresql, usage
from tests.support.nodes import kill, nodes
from tests.support.samples import hermes, user
from tests.support.servers import wait_for
from tests.support.tenants import access, records, valkey

DISTINCT_REPLIES = 18  # Two values of `tool_choice`, by three names, by three kinds of prompt.
CLIENTS = 100
CLIENTS_STARTED_PER_S = 25
ENGINE_DEPLOYMENT = "engine-m"
REPLACEMENT_TIMEOUT_S = 300
_VARYING_BYTES = re.compile(rb'(chatcmpl-|call_)\w+|"created":\d+|: waiting\n\n')


class Result(NamedTuple):
    """This is what one run of the benchmark found."""

    streams: int
    resumed: int  # How many of the streams went on on another replica.
    different: list[bytes]  # The end of each reply that differs from the undisturbed one.


def replay_script():
    """Return replies of some text and then a call. Both have characters that span tokens."""
    script = {}
    for index in range(DISTINCT_REPLIES):
        call = hermes("write_file", path=f"{index}.txt", content=f"東京 {prose(index, 150)}")
        script[f"#{index:02}"] = f"{prose(index, 20)} 🌧️\n{call}"
    return script


async def stream_reply(session, url, number):
    """Return the bytes of the reply to the request with this number, less those that vary."""
    variant = number % DISTINCT_REPLIES
    cue = f"#{variant:02}"
    question = " ".join([*f"{number:05}", cue])  # A token for each digit, whatever the number.
    prompts = (
        partial(user, question),
        partial(mixture.with_image, question, number),
        partial(mixture.agents_turn, cue, conversation=variant),
    )
    body = {
        "model": mixture.NAMES[variant % 3],
        "messages": prompts[variant // 6](),
        "tools": TOOLS,
        "stream": True,
        "stream_options": {"include_usage": True},
        "tool_choice": "required" if number % 2 else "auto",
    }
    async with session.post(f"{url}/v1/chat/completions", json=body) as response:
        return _VARYING_BYTES.sub(b"", await response.read())


async def stream_replies(url, min_streams, disturb):
    """Run `disturb` in a thread, and stream replies until it is done and there are enough.

    Return the replies by the numbers of their requests.
    """
    replies = {}
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    async with aiohttp.ClientSession(connector=connector, headers={"x-api-key": "a"}) as session:
        disturbing = asyncio.create_task(asyncio.to_thread(disturb))

        async def client(index):
            await asyncio.sleep(index / CLIENTS_STARTED_PER_S)
            while len(replies) < min_streams or not disturbing.done():
                number = len(replies)
                replies[number] = None  # So that no other client takes this number.
                replies[number] = await stream_reply(session, url, number)

        await asyncio.gather(disturbing, *map(client, range(min(min_streams, CLIENTS))))
    return replies


def wait_for_engines(cluster, count):
    """Return the processes of the engine replicas, once there are this many."""
    wait_for(lambda: len(cluster.replicas(ENGINE_DEPLOYMENT)) == count, REPLACEMENT_TIMEOUT_S)
    time.sleep(3)  # So that new replicas have streams to lose.
    return [psutil.Process(pid) for pid in cluster.replicas(ENGINE_DEPLOYMENT)]


def kill_an_engine(cluster, out_of):
    """Wait for `out_of` engine replicas, kill one, and wait until Serve has noticed."""
    engine = wait_for_engines(cluster, out_of)[0]
    engine.kill()
    wait_for(lambda: engine.pid not in cluster.replicas(ENGINE_DEPLOYMENT))


def disturb_cluster(*, cluster, gpu_nodes, store, database, config, short):
    """Cause each type of failure in turn. Unless `short`, then scale down and kill more engines."""
    store.kill()
    with database.down():
        engine = wait_for_engines(cluster, 2)[0]
    store.start()

    engine_node = next(node for node in gpu_nodes if engine in node.children(recursive=True))
    kill(engine_node)
    [old_router] = cluster.replicas("router")
    wait_for(lambda: engine.pid not in cluster.replicas(ENGINE_DEPLOYMENT), 120)
    cluster.add(gpus=1)

    # A change of the configuration replaces every replica, the router's too.
    [model] = config["models"]
    cluster.deploy(config | {"models": [model | {"replicas": 3}]})
    wait_for(lambda: old_router not in cluster.replicas("router"), REPLACEMENT_TIMEOUT_S)
    kill_an_engine(cluster, out_of=3)
    if short:
        return

    cluster.deploy(config)
    for _ in range(3):
        kill_an_engine(cluster, out_of=2)


def cluster_config(folder, store, database):
    limits = {"tokens_per_minute": 10**10, "concurrent_requests": 10 * CLIENTS}
    models = mixture.models_and_routes(folder, replay_script(), gpus_per_worker=0.5, replicas=2)
    return (
        access(a={"limits": limits}, batches={})
        | models
        | {
            "store": store.url,
            "database": database.url(),
            "state_dir": str(folder / "state"),
            "usage_log": str(folder / "usage"),
            "router": {"cpus": 3},
        }
    )


def submit_batch(client, lines):
    texts = (f"{number} #{number % DISTINCT_REPLIES:02}" for number in range(lines))
    return batches.submit(client, [batches.batch_line(text, text) for text in texts])


def check_batch(client, batch, lines):
    """Each line must be answered once, and as the script has it."""
    script = replay_script()
    results = batches.results(client, batches.ended(client, batch, 900).output_file_id)
    assert len({result["custom_id"] for result in results}) == len(results) == lines
    for result in results:
        [choice] = result["response"]["body"]["choices"]
        assert choice["message"]["content"] == script[result["custom_id"].split()[1]]


def wait_until_counted(server, requests):
    def counted():
        return {row["tenant"]: row["requests"] for row in usage(server, by="tenant")}["a"]

    wait_for(lambda: counted() >= requests)
    assert counted() == requests


def run(streams, short=False):
    """Stream at least `streams` replies from a cluster while it is disturbed. Return a `Result`."""
    with (
        tempfile.TemporaryDirectory() as folder,
        valkey() as store,
        postgresql() as database,
        nodes() as cluster,
    ):
        config = cluster_config(Path(folder), store, database)
        cluster.add(cpus=12)  # The only node that a router fits on.
        gpu_nodes = [cluster.add(gpus=1), cluster.add(gpus=1)]
        server = cluster.deploy(config)

        expected = asyncio.run(stream_replies(server.url, DISTINCT_REPLIES, disturb=lambda: None))
        assert all(b'"finish_reason":"tool_calls"' in reply for reply in expected.values())
        batch_client = server.with_key("batches")
        batch = submit_batch(batch_client, lines=streams)
        disturb = partial(
            disturb_cluster,
            cluster=cluster,
            gpu_nodes=gpu_nodes,
            store=store,
            database=database,
            config=config,
            short=short,
        )
        replies = asyncio.run(stream_replies(server.url, streams, disturb))
        check_batch(batch_client, batch, lines=streams)
        wait_until_counted(server, len(expected) + len(replies))
        logged = [each for each in records(Path(folder, "usage")) if each["tenant"] == "a"]

    assert not any(record["outcome"] == "cancelled" for record in logged)
    resumed = [record for record in logged if len(record["replicas"]) > 1]
    different = []
    for number, reply in replies.items():
        if reply != expected[number % DISTINCT_REPLIES]:
            different.append(reply[-300:])
    return Result(streams=len(replies), resumed=len(resumed), different=different)


def main():
    streams, resumed, different = run(streams=1000)
    print(f"{streams} streams, {resumed} went on on another replica, {len(different)} differ")
    for reply_end in different[:5]:
        print(reply_end)
    sys.exit(1 if different else 0)


if __name__ == "__main__":
    main()
