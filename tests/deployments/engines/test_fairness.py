"""The fair queue's shares."""

import asyncio
import random
from collections import Counter

import pytest

from callgate_deployments.engines.fairness import FairSlots


def served(tenants, steps=4000):
    """The output tokens that each tenant gets while 20 of its clients keep asking.

    A tenant has a weight, a length of reply, and the step at which its clients begin.
    """
    slots, tokens, step = FairSlots(4), Counter(), 0

    async def client(name, weight, length, start):
        while step < start:
            await asyncio.sleep(0)
        while True:
            await slots.acquire(name, 0)
            for _ in range(length):
                slots.charge(name, 1 / weight)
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


def test_no_cancellation_loses_a_slot():
    slots, rng = FairSlots(2), random.Random(0)

    async def request(tenant):
        await slots.acquire(tenant, 1)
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
