"""What a replica tells routers of its cache and its load, and when it holds a new session."""

import asyncio
import random
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from callgate_deployments.engines.held_prefixes import HeldPrefixes
from callgate_deployments.engines.live_tokens import LIVE_FOR_S
from callgate_deployments.engines.queue import QueuedEngine
from callgate_deployments.engines.replay_engine import ReplayEngine
from callgate_deployments.engines.session_gate import SessionGate
from callgate_deployments.engines.token_ledger import TokenLedger
from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import CacheHit, Started, Tokens
from callgate_router.core.errors import Declined
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.routing.replica_view import ReplicaView, TokenLoad
from tests.support.models import SMALL
from tests.support.prompts import generation_of, random_ids

SCRIPT = {"name": "script", "text": '{"match": "", "text": "One two three four five."}'}


class Replica:
    """A replay engine behind its queue, and the view that a router gets of it."""

    def __init__(self, **keys):
        keys = {"replay_step_ms": 0, "replay_cache_tokens": 4096} | keys
        config = ModelConfig(model=SMALL, engine="replay", replay=SCRIPT, **keys)
        self.queue = QueuedEngine(ReplayEngine(Checkpoint(config)), config)
        self._links = ExitStack()
        self.view = self.new_view()

    def new_view(self):
        view = ReplicaView(self.queue.info.cache_tokens)
        self._links.enter_context(self.queue.admission.news.read_by(view.update))
        return view

    async def run(self, ids, **fields):
        updates = []
        await self.queue.generate(generation_of(ids, **fields), updates.append)
        return updates

    async def cached(self, ids, **fields):
        return sum(each.tokens for each in await self.run(ids, **fields) if type(each) is CacheHit)

    def expected(self, ids, view=None):
        return (view or self.view).tokens_saved(generation_of(ids).prefixes[::-1])


def run(test):
    return lambda: asyncio.run(test())


@run
async def test_the_modelled_cache_is_salted_and_evicts_the_end_of_the_oldest_prompt():
    replica = Replica()
    first, second = random_ids(1, 2049), random_ids(2, 3073)
    assert [await replica.cached(first) for _ in range(2)] == [0, 2048]
    await replica.run(second)
    assert (replica.expected(first), replica.expected(second)) == (1024, 3072)
    assert await replica.cached(second) == 3072
    assert await replica.cached(first) == 1024
    assert await replica.cached(first, salt="another") == 0


@run
async def test_the_host_tier_keeps_what_the_device_evicts():
    replica = Replica(replay_host_cache_tokens=16_384)
    first = random_ids(1, 2049)
    await replica.run(first)
    await replica.run(random_ids(2, 4097))
    assert 0 < replica.expected(first) < 2048
    assert await replica.cached(first) == 2048
    assert replica.expected(first) == 2048


@run
async def test_a_prefix_that_ends_within_a_reply_is_reported_too():
    replica = Replica()
    prompt = random_ids(1, 200)
    updates = await replica.run(prompt, max_tokens=200)
    reply = [token for each in updates if type(each) is Tokens for token in each.ids]
    second = prompt + reply + random_ids(2, 400)
    assert await replica.cached(second) == 384
    assert replica.view.held == set(generation_of(second).prefixes)


@run
async def test_routers_always_know_what_would_hit_and_a_new_one_learns_it_all():
    replica, choices = Replica(), random.Random(0)
    for _ in range(150):
        ids = random_ids(0, 300) + random_ids(choices.randrange(1, 6), choices.randrange(2500))
        expected = replica.expected([*ids[:-1]])
        assert expected == replica.expected(ids[:-1], replica.new_view())
        assert expected == await replica.cached(ids) // 256 * 256
        assert len(replica.view.held) <= 4096 // 16


@run
async def test_a_prompt_is_queued_until_it_is_read_and_a_router_with_old_news_is_declined():
    replica = Replica(replay_prefill_tokens_per_s=10_000)
    reading = asyncio.create_task(replica.run(random_ids(1, 3072)))
    await asyncio.sleep(0)
    assert replica.view.load == TokenLoad(queued=3072, open=3072, live=3072)
    with pytest.raises(Declined):
        await replica.run(random_ids(2, 10), max_queued_tokens=2048)
    await replica.run(random_ids(2, 10), max_queued_tokens=replica.view.max_queued)
    assert reading.done()
    assert replica.queue.admission.ledger.current_load() == TokenLoad(queued=0, open=0, live=3072)


@run
async def test_a_held_session_starts_when_the_engine_has_time_and_may_be_cancelled():
    replica = Replica(replay_prefill_tokens_per_s=30_000)
    for _ in range(2):
        await replica.run(random_ids(1, 3072))
    admission = replica.queue.admission
    busy = admission.ledger.add(generation_of(random_ids(2, 100)))
    updates = []
    held, cancelled = [
        asyncio.create_task(
            replica.queue.generate(
                generation_of(random_ids(n, 3072), max_hold_s=60), updates.append
            )
        )
        for n in (3, 4)
    ]
    await asyncio.sleep(0.3)
    assert (replica.queue.waiting, Started in map(type, updates)) == (2, False)
    cancelled.cancel()
    admission.ledger.remove(busy)
    await held
    assert (replica.queue.waiting, admission.ledger.tokens_on_hold) == (0, 0)


@pytest.fixture
def full():
    """A gate whose cache is full of tenant a's sessions, and whose engine has a prompt to read."""
    clock = SimpleNamespace(now=0)
    ledger = TokenLedger(HeldPrefixes(), 20_000, lambda: clock.now)
    for seed in (1, 2, 1, 2):
        entry = ledger.add(session(seed, tokens=8192))
        ledger.start(entry)
        ledger.remove(entry)
    reading = ledger.add(generation_of([1] * 10))
    gate = SessionGate(ledger, lambda: 20_000, clock=lambda: clock.now)
    return SimpleNamespace(gate=gate, ledger=ledger, clock=clock, reading=reading)


def session(seed, tokens=4096, tenant="a", **fields):
    return generation_of(
        random_ids(seed, tokens), affinity=b"alike", tenant=tenant, max_hold_s=30, **fields
    )


@pytest.mark.parametrize(
    ("generation", "is_held"),
    [
        pytest.param(session(3), True, id="a new session"),
        pytest.param(session(1, tokens=10_500), False, id="a live one"),
        pytest.param(session(3, tokens=1500), False, id="a short one"),
        pytest.param(session(3, resumed=5), False, id="one that is resumed"),
        pytest.param(session(3, tenant="b"), False, id="one within its tenant's share"),
        pytest.param(session(3, tenant="b", weight=0.1), True, id="one beyond it"),
    ],
)
def test_only_a_new_session_beyond_its_tenants_share_is_held(full, generation, is_held):
    assert full.gate.hold_if_needed(generation) == is_held


def test_a_held_session_goes_on_when_it_has_waited_its_time(full):
    waiting = session(3)
    full.gate.hold_if_needed(waiting)
    full.clock.now = 29
    assert list(full.gate.release()) == []
    full.clock.now = 30
    assert list(full.gate.release()) == [waiting]


def test_prompts_that_never_come_back_hold_nobody_and_idle_ones_are_forgotten(full):
    full.clock.now = LIVE_FOR_S
    assert (full.ledger.current_load().live, full.ledger.held.all) == (0, {})
    for seed in range(10, 20):
        assert not full.gate.hold_if_needed(session(seed))
        full.ledger.start(full.ledger.add(session(seed)))


def test_the_choices_of_one_request_go_on_together(full):
    choices = [session(3) for _ in range(3)]
    assert all(map(full.gate.hold_if_needed, choices))
    full.ledger.remove(full.reading)
    for generation in full.gate.release():
        full.ledger.start(full.ledger.add(generation))
    assert full.ledger.sessions_on_hold == 0


def test_a_prompt_is_live_while_it_runs_and_not_if_it_never_starts(full):
    full.ledger.start(full.ledger.add(session(3)))
    for seconds in range(0, 3 * LIVE_FOR_S, 10):
        full.clock.now = seconds
        full.ledger.remove(full.ledger.add(session(4)))
        load = full.ledger.current_load()
    assert load.live == 4096


def test_an_engine_that_reports_no_cache_holds_no_session(full):
    gate = SessionGate(full.ledger, lambda: 0)
    assert full.gate.hold_if_needed(session(9))
    assert not gate.hold_if_needed(session(9))
