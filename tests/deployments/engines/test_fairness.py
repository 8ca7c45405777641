"""The fair queue's shares."""

import asyncio
import random
from collections import Counter

import pytest

from callgate_deployments.engines.fairness import FairSlots
from callgate_router.core.engine import Generation, Sampling
from callgate_router.core.ids import pack_ids


def generation_of(tenant, **fields):
    return Generation("", pack_ids([]), Sampling(), tenant=tenant, **fields)


def served(tenants, steps=4000, **fields_by_tenant):
    """The output tokens that each tenant gets while 20 of its clients keep asking.

    A tenant has a weight, a length of reply, and the step at which its clients begin.
    """
    slots, tokens, step = FairSlots(4), Counter(), 0

    async def client(name, weight, length, start):
        generation = generation_of(name, weight=weight, **fields_by_tenant.get(name, {}))
        while step < start:
            await asyncio.sleep(0)
        while True:
            await slots.acquire(generation)
            for _ in range(length):
                slots.charge(generation, 1)
                tokens[name] += step >= max(each[2] for each in tenants.values())
                await asyncio.sleep(0)
            slots.release(name)

    async def run():
        nonlocal step
        clients = [
            asyncio.create_task(client(name, *each))
            for name, each in tenants.items()
            for _ in range(20)
        ]
        while (step := step + 1) < steps:
            await asyncio.sleep(0)
        assert not any(each.done() for each in clients)

    asyncio.run(run())
    return tokens


@pytest.mark.parametrize(
    ("a", "b", "ratio"),
    [
        ((1, 20, 0), (1, 20, 0), 1),
        ((3, 20, 0), (1, 20, 0), 3),
        ((1, 100, 0), (1, 5, 0), 1),
        ((1, 100, 0), (2, 5, 0), 0.5),
        ((1, 20, 0), (1, 20, 2000), 1),
    ],
    ids=["equal", "weights", "long against short", "both", "idleness earns nothing"],
)
def test_tokens_are_shared_by_weight(a, b, ratio):
    tokens = served({"a": a, "b": b})
    assert tokens["a"] / tokens["b"] == pytest.approx(ratio, rel=0.1)


def test_priority_takes_no_other_tenants_share():
    tokens = served({"a": (1, 20, 0), "b": (1, 20, 0)}, a={"priority": -(10**9)})
    assert tokens["a"] / tokens["b"] == pytest.approx(1, rel=0.1)


def test_batches_share_only_the_slots_that_nobody_else_wants():
    background = {"in_background": True}
    tokens = served({"a": (3, 20, 0), "b": (1, 20, 0)}, a=background, b=background)
    assert tokens["a"] / tokens["b"] == pytest.approx(3, rel=0.1)
    assert served({"a": (1, 20, 0), "b": (100, 20, 100)}, b=background)["b"] == 0


def test_no_cancellation_loses_a_slot():
    slots, rng = FairSlots(2), random.Random(0)

    async def request(tenant):
        await slots.acquire(generation_of(tenant, in_background=tenant == "c"))
        try:
            await asyncio.sleep(0)
        finally:
            slots.release(tenant)

    async def run():
        tasks = []
        for _ in range(2000):
            tasks += [
                asyncio.create_task(request(rng.choice("abc"))) for _ in range(rng.randrange(3))
            ]
            if tasks:
                rng.choice(tasks[-6:]).cancel()
            await asyncio.sleep(0)
            assert slots.running.total() <= 2
        await asyncio.wait(tasks, timeout=10)
        assert all(task.cancelled() or task.result() is None for task in tasks)

    asyncio.run(run())
    assert (slots.running.total(), slots.waiting(), slots.is_full) == (0, 0, False)
