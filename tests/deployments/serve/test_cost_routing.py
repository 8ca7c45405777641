"""Routing and scaling by tokens, in a cluster of two routers whose engines have modelled caches."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.support.models import SMALL
from tests.support.prompts import random_ids
from tests.support.samples import user, write_script
from tests.support.servers import cluster, wait_for
from tests.support.tenants import access, needs_valkey, usage_record, valkey
from tests.support.updates import replicas_of, status

pytestmark = [pytest.mark.slow, needs_valkey]

REPLICAS = 3


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cost")
    replay = {
        "model": SMALL,
        "engine": "replay",
        "replay": write_script(folder / "script", {"": "Done."}),
        "replay_step_ms": 1,
        "replay_cache_tokens": 200_000,
        "replay_prefill_tokens_per_s": 8000,
    }
    elastic = {
        "max": 2,
        "target_queued_tokens": 4000,
        "upscale_delay_s": 0,
        "downscale_delay_s": 10,
    }
    with valkey() as store:
        config = access(a={}, b={}) | {
            "models": [
                replay | {"name": "m", "replicas": REPLICAS},
                replay
                | {
                    "name": "elastic",
                    "replicas": elastic,
                    "replay_cache_tokens": 0,
                    "replay_step_ms": 20,
                },
                replay | {"name": "split", "prefill": {}},
            ],
            "router": {"replicas": 2},
            "store": store.url,
            "usage_log": "usage",
        }
        (folder / "config").write_text(json.dumps(config))
        with cluster("--config", folder / "config", key="a") as running:
            running.usage = folder / "usage"
            running.http.headers["connection"] = "close"  # So that requests reach both routers.
            wait_for(lambda: is_whole(running), 200)
            yield running


def is_whole(server):
    has_routers = status(server)["routers"]["states"] == {"RUNNING": 2}
    return has_routers and all(len(replicas_of(server, "m")) == REPLICAS for _ in range(8))


def record(server, response):
    return usage_record(server.usage, response.raise_for_status())


def complete(server, ids, model="m", key="a", headers=None, **fields):
    """The replica that had the prompt, and its cached tokens."""
    body = {"model": model, "prompt": ids, "max_tokens": 1} | fields
    headers = {"authorization": f"Bearer {key}"} | (headers or {})
    found = record(server, server.http.post("/v1/completions", json=body, headers=headers))
    return found["replicas"][-1], found["cached_tokens"]


def test_both_routers_find_a_prefix_that_the_hash_cannot_and_no_other_tenant_does(server):
    document = random_ids("document", 768)  # The hash would go by more tokens than these.
    home, _ = complete(server, document + random_ids("first", 300))
    later = [complete(server, document + random_ids(number, 300)) for number in range(12)]
    assert later == [(home, 768)] * 12
    assert complete(server, document, key="b")[1] == 0


def test_long_prompts_that_come_together_are_spread(server):
    prompts = [random_ids(f"burst {number}", 8000) for number in range(REPLICAS)]
    with ThreadPoolExecutor(REPLICAS) as pool:
        homes = {name for name, _ in pool.map(lambda ids: complete(server, ids), prompts)}
    assert len(homes) == REPLICAS


@pytest.mark.parametrize(
    "hint",
    [
        {"headers": {"x-claude-code-session-id": "1"}},
        {"headers": {"session_id": "2"}},
        {"prompt_cache_key": "3"},
    ],
)
def test_prompts_with_one_session_id_stay_together(server, hint):
    homes = {complete(server, random_ids(f"{hint} {n}", 300), **hint)[0] for n in range(8)}
    assert len(homes) == 1


def test_a_prompt_is_split_only_if_much_is_new_and_the_prefiller_has_the_rest(server):
    def is_split(seed, tokens):
        body = {"model": "split", "prompt": random_ids(seed, tokens), "max_tokens": 1}
        return len(record(server, server.http.post("/v1/completions", json=body))["replicas"]) == 2

    seeds = count()
    wait_for(lambda: all(is_split(next(seeds), 1024) for _ in range(8)))
    assert [is_split("a", tokens) for tokens in (5100, 5200, 7500)] == [True, False, True]
    assert not any(is_split("b", tokens) for tokens in range(900, 5500, 900))
    assert not is_split("b", 7500)


def test_tokens_add_a_replica_and_the_one_with_less_that_is_live_leaves(server):
    """This model has no cache, so only the tokens of open requests are live."""
    [first] = replicas_of(server, "elastic")
    has_two = threading.Event()

    def keep_two_prompts_queued(client):
        while not has_two.is_set():
            complete(server, random_ids(client, 8000), "elastic")

    with ThreadPoolExecutor(2) as pool:
        sending = [pool.submit(keep_two_prompts_queued, client) for client in range(2)]
        try:
            wait_for(lambda: len(replicas_of(server, "elastic")) == 2, 120)
        finally:
            has_two.set()
    assert [each.result() for each in sending] == [None, None]
    [newer] = replicas_of(server, "elastic") - {first}
    session = next(each for each in map(str, range(100)) if is_at(server, each, newer))
    body = {"model": "elastic", "prompt": random_ids(0, 1000), "prompt_cache_key": session}
    body |= {"max_tokens": 7000, "ignore_eos": True, "stream": True}
    with server.http.stream("POST", "/v1/completions", json=body):
        wait_for(lambda: len(replicas_of(server, "elastic")) == 1, 120)
        assert replicas_of(server, "elastic") == {newer}  # Serve itself would have kept the older.


def is_at(server, session, replica):
    return complete(server, [1], "elastic", prompt_cache_key=session)[0] == replica


def test_a_conversation_that_loses_its_replica_is_told_that_it_moved_and_is_cached_again(server):
    messages = user("A long task. " * 300)
    [home] = record(server, server.chat(messages))["replicas"]
    for process in server.descendants("ServeReplica:model-m:engine-m"):
        process.send_signal(signal.SIGKILL)
    wait_for(lambda: home not in replicas_of(server, "m") and is_whole(server), 200)
    turns = []
    for _ in range(5):
        messages += [{"role": "assistant", "content": "Done."}, *user("More. " * 100)]
        turns.append(record(server, server.chat(messages)))
    assert [turn["cache_miss"] for turn in turns] == ["moved", None, None, None, None]
    assert len({turn["replicas"][-1] for turn in turns}) == 1
