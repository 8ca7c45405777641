"""Routers in front of a large fleet, to which they link only on demand."""

import asyncio
from collections import Counter

import pytest

from callgate_deployments.serve import replica_links
from callgate_deployments.serve.replica_pool import CANDIDATES
from callgate_router.core.engine import Started
from callgate_router.routing.ring import ReplicaRing
from tests.support.fleet import StandInReplicas, StandInRouter
from tests.support.prompts import generation_of


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(replica_links, "_CHECK_EVERY_S", 0.05)
    monkeypatch.setattr(replica_links, "_LINKING_TIMEOUT_S", 30)


async def replica_of(router, affinity, tokens=1):
    updates = []
    generation = generation_of([1, 2, 3], max_tokens=tokens, affinity=affinity)
    await router.engine.generate(generation, updates.append)
    return [update.replica for update in updates if isinstance(update, Started)][-1]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def test_routers_agree_on_a_conversations_replica_and_let_unused_links_go(monkeypatch):
    monkeypatch.setattr(replica_links, "_UNUSED_LINK_S", 2)

    async def scenario():
        replicas = StandInReplicas()
        one, other = StandInRouter(replicas.link, 1000), StandInRouter(replicas.link, 1000)
        openings = [b"%d" % number for number in range(10)]
        first_turns = [await replica_of(one, opening) for opening in openings]
        assert [await replica_of(other, opening) for opening in openings] == first_turns
        assert len(set(first_turns)) >= 9
        assert 2 < other.link_count <= 2 + 10 * CANDIDATES
        assert one.engine.replica_count == 1000

        assert await replica_of(one, openings[0], tokens=150) == first_turns[0]  # It takes 3 s.
        await until(lambda: replicas.links == 4)
        assert await replica_of(other, openings[1]) == first_turns[1]
        await asyncio.gather(one.close(), other.close())

    asyncio.run(scenario())


def test_one_opening_spreads_beyond_its_own_replicas_once_they_are_full():
    async def scenario():
        router = StandInRouter(StandInReplicas(slots=2).link, 200)
        await replica_of(router, b"same")
        served = Counter(
            await asyncio.gather(*(replica_of(router, b"same", 20) for _ in range(24)))
        )
        assert len(served) > 2 * CANDIDATES
        await router.close()

    asyncio.run(scenario())


def test_waiting_generations_move_to_new_replicas():
    async def scenario():
        router = StandInRouter(StandInReplicas(slots=1).link, 1)
        await replica_of(router, b"")
        waiting = asyncio.gather(*(replica_of(router, b"", 25) for _ in range(6)))
        await asyncio.sleep(0)
        router.resize(3)
        assert len(set(await waiting)) == 3
        await router.close()

    asyncio.run(scenario())


def test_a_new_replica_changes_the_nearest_one_of_few_keys():
    names = [f"replica-{number}" for number in range(101)]
    keys = [b"%d" % number for number in range(5000)]
    before, after = (
        [next(ring.nearest_to(key)) for key in keys]
        for ring in map(ReplicaRing, (names[:-1], names))
    )
    assert {new for old, new in zip(before, after, strict=True) if old != new} == {names[-1]}
    assert max(Counter(after).values()) < 3 * len(keys) / len(names)
    assert sorted(ReplicaRing(names).nearest_to(b"")) == sorted(names)


def with_silent_replicas(is_silent):
    """A link to the stand-ins, of which some never answer."""
    replicas = StandInReplicas()

    async def link(name, address):
        await (asyncio.Future() if is_silent(name) else replicas.link(name, address))

    return link


def test_a_silent_replica_holds_up_only_the_first_request_near_it(monkeypatch):
    monkeypatch.setattr(replica_links, "_LINKING_TIMEOUT_S", 2)
    silent = next(iter(ReplicaRing(f"replica-{number}" for number in range(100)).nearest_to(b"a")))

    async def scenario():
        router = StandInRouter(with_silent_replicas(lambda name: name == silent), 100)
        assert await replica_of(router, b"a") != silent
        assert await asyncio.wait_for(replica_of(router, b"a"), 1.5) != silent
        await router.close()

    asyncio.run(scenario())


def test_a_router_whose_lasting_links_are_silent_tries_other_replicas(monkeypatch):
    monkeypatch.setattr(replica_links, "_LINKING_TIMEOUT_S", 0.2)
    asked = {}

    async def scenario():
        is_among_first_two = lambda name: asked.setdefault(name, len(asked)) < 2  # noqa: E731
        router = StandInRouter(with_silent_replicas(is_among_first_two), 100)
        assert asked[await asyncio.wait_for(replica_of(router, b"a"), 30)] >= 2
        await router.close()

    asyncio.run(scenario())
