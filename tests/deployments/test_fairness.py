"""The fair queue, and the choice of a replica."""

import asyncio
import random
from collections import Counter

import pytest

from callgate_deployments.balancing import best
from callgate_deployments.engines.fairness import FairSlots


def served(tenants, steps=4000):
    """Output tokens of tenants with a weight, a length of reply, and a step from which 20 clients keep asking."""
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
        clients = [asyncio.create_task(client(name, *each)) for name, each in tenants.items() for _ in range(20)]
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
            tasks += [asyncio.create_task(request(rng.choice("abc"))) for _ in range(rng.randrange(3))]
            if tasks:
                rng.choice(tasks[-6:]).cancel()
            await asyncio.sleep(0)
            assert slots.running.total() <= 2
        await asyncio.wait(tasks, timeout=10)
        assert all(task.cancelled() or task.result() is None for task in tasks)

    asyncio.run(run())
    assert (slots.running.total(), slots.waiting(), slots.is_full) == (0, 0, False)


CONVERSATIONS = [str(number).encode() for number in range(400)]


def homes(loads):
    return [best(loads, conversation, 64, 70) for conversation in CONVERSATIONS]


def test_conversations_spread_evenly_and_keep_their_replica():
    idle = homes(dict.fromkeys("abcd", 0))
    assert all(80 <= count <= 120 for count in Counter(idle).values())
    assert homes({"d": 30, "c": 22, "b": 25, "a": 35}) == idle


@pytest.mark.parametrize(
    "loads",
    [
        {"a": 0, "b": 0, "c": 0},
        {"a": 2, "b": 2, "c": 2, "d": 30},
        {"a": 60, "b": 60, "c": 60, "d": 64},
        {"a": 66, "b": 66, "c": 66, "d": 70},
    ],
    ids=["gone", "far above the others", "full", "no place to wait"],
)
def test_only_the_conversations_of_an_overloaded_replica_move(loads):
    moves = {(old, new) for old, new in zip(homes(dict.fromkeys("abcd", 0)), homes(loads), strict=True) if old != new}
    assert moves == {("d", "a"), ("d", "b"), ("d", "c")}


def test_a_prompt_with_no_affinity_goes_to_the_idlest():
    assert best({"a": 3, "b": 1, "c": 2}, b"", 64, 70) == "b"
