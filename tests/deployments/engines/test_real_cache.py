"""Real vLLM's KV events and host tier, as routers hear of them."""

import asyncio
import math
import time
from pathlib import Path

import pytest

from callgate_deployments.engines.queue import QueuedEngine
from callgate_deployments.engines.selection import engine_class
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import CacheHit, Finished, Tokens
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.routing.replica_view import Tier
from tests.support.models import SMALL
from tests.support.prompts import generation_of, random_ids
from tests.support.servers import needs_vllm

pytestmark = [pytest.mark.slow, needs_vllm]

DEVICE, HOST, NONE = Tier.DEVICE, Tier.HOST, Tier.NONE
HOST_TOKENS = 3072
BYTES_PER_TOKEN = 6 * 2 * 768 * 2  # Layers, keys and values, the width, and bfloat16.
ARGUMENTS = {
    "enforce_eager": True,
    "max_model_len": 1024,
    "block_size": 32,
    "num_gpu_blocks_override": 36,
}


class Replica:
    def __init__(self, **keys):
        config = ModelConfig(model=SMALL, engine="vllm", **keys)
        self.runner = asyncio.Runner()
        self.engine = self.runner.run(self._load(config))
        self.queue = QueuedEngine(self.engine, config)

    async def _load(self, config):
        return engine_class(config)(Checkpoint(config))

    def run(self, ids, **fields):
        """The cached tokens and the reply, once the prompt is no longer held only provisionally."""
        updates = []
        generation = generation_of(ids, max_tokens=4, **fields)
        self.runner.run(self.queue.generate(generation, updates.append))
        self.runner.run(asyncio.sleep(0.7))
        cached = sum(each.tokens for each in updates if isinstance(each, CacheHit))
        return cached, [
            id for each in updates if isinstance(each, Tokens | Finished) for id in each.ids
        ]

    def tiers(self, ids, **fields):
        return [
            self.engine.held.all.get(each, NONE) for each in generation_of(ids, **fields).prefixes
        ]

    def wait_for_tiers(self, ids, expected):
        """Events come by another way than outputs, and are read only while the loop runs."""
        deadline = time.monotonic() + 60
        while (tiers := self.tiers(ids)) != expected:
            assert time.monotonic() < deadline, tiers
            self.runner.run(asyncio.sleep(0.05))


@pytest.fixture(scope="module")
def replica():
    copying = {"spec_name": "CopyingSpec", "spec_module_path": "tests.support.host_tier"}
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[3])
        loaded = Replica(
            host_cache_gb=HOST_TOKENS * BYTES_PER_TOKEN / 2**30,
            engine_args=ARGUMENTS | {"kv_transfer_config": {"kv_connector_extra_config": copying}},
        )
    yield loaded
    loaded.engine.close()


def test_a_prompt_moves_from_the_device_to_the_host_and_out(replica):
    first = random_ids(1, 600)
    _, reply = replica.run(first)
    replica.wait_for_tiers(first, [DEVICE, DEVICE])
    assert replica.tiers(first, salt="another") == [NONE, NONE]
    replica.run(random_ids(2, 780))
    replica.wait_for_tiers(first, [DEVICE, HOST])
    assert replica.run(first) == (576, reply)
    replica.wait_for_tiers(first, [DEVICE, DEVICE])
    assert replica.engine.cache_capacity == math.inf
    for seed in range(3, 7):
        replica.run(random_ids(seed, 1000))
    replica.wait_for_tiers(first, [NONE, NONE])
    assert 0.6 * HOST_TOKENS <= replica.engine.cache_capacity <= HOST_TOKENS
    assert replica.run(first)[0] == 0


def test_after_a_lost_event_a_conversation_is_known_again_within_two_turns(replica):
    replica.run(random_ids(10, 600))
    replica.wait_for_tiers(random_ids(10, 600), [DEVICE, DEVICE])
    [rank] = replica.engine._events._ranks
    rank._next_number -= 1
    replica.run(random_ids(10, 700))
    replica.wait_for_tiers(random_ids(10, 700), [NONE, NONE])
    assert replica.run(random_ids(10, 800))[0] == 672
    replica.wait_for_tiers(random_ids(10, 800), [DEVICE] * 3)


@pytest.mark.thorough
def test_every_data_parallel_rank_reports(monkeypatch):
    monkeypatch.setenv("CPU_VISIBLE_MEMORY_NODES", "0,0")  # vLLM wants a NUMA node for each rank.
    loaded = Replica(data_parallel_size=2, engine_args=ARGUMENTS)
    prompts = [random_ids(seed, 300) for seed in range(4)]

    async def run_together():
        await asyncio.gather(*(loaded.queue.generate(generation_of(ids), id) for ids in prompts))
        await asyncio.sleep(1)

    try:
        loaded.runner.run(run_together())
        for ids in prompts:
            loaded.wait_for_tiers(ids, [DEVICE])
    finally:
        loaded.engine.close()
