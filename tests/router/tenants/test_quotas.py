"""A tenant's limits, on one router by itself and across routers through Valkey."""

import asyncio
import signal
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import AsyncMock

import openai
import pytest

from callgate_router.config.access import Limits
from callgate_router.storage.valkey_store import ValkeyStore
from callgate_router.tenants import ledger, shared_ledger
from callgate_router.tenants.ledger import Change, LocalLedger
from callgate_router.tenants.quotas import Quotas
from callgate_router.tenants.shared_ledger import SharedLedger
from callgate_router.tenants.tenant import Tenant
from tests.support.samples import user
from tests.support.servers import router, wait_for
from tests.support.tenants import access, needs_valkey, valkey

HELLO = user("#hello")
HELLO_TOKENS = 32 + 9  # The prompt and the reply.
TENANTS = access(
    requests={"limits": {"requests_per_minute": 3}},
    tokens={"limits": {"tokens_per_minute": 60}},
    leaver={"limits": {"tokens_per_minute": 100}},
    huge={"limits": {"tokens_per_minute": 20}},
    slots={"limits": {"concurrent_requests": 1}},
    counter={"limits": {"requests_per_minute": 5}},
    free={},
)


@pytest.fixture(
    scope="module", params=["one router", pytest.param("two routers", marks=needs_valkey)]
)
def routers(request, replayed):
    """A function from a key to its clients of the first and the last router, of one or two."""
    model = replayed | {"replay_step_ms": 2}
    with ExitStack() as stack:
        if request.param == "two routers":
            url = stack.enter_context(valkey()).url
            servers = [stack.enter_context(router(model, **TENANTS, store=url)) for _ in range(2)]
        else:
            servers = [stack.enter_context(router(model, **TENANTS))]
        yield lambda key: (servers[0].with_key(key), servers[-1].with_key(key))


def test_requests_a_minute(routers):
    first, second = routers("requests")
    responses = [client.chat(HELLO, stream=True) for client in (first, second, first, second)]
    assert [response.status_code for response in responses] == [200, 200, 200, 429]
    remaining = [response.headers["x-ratelimit-remaining-requests"] for response in responses]
    assert remaining == ["2", "1", "0", "0"]
    assert {response.headers["x-ratelimit-limit-requests"] for response in responses} == {"3"}
    assert 10 <= int(responses[-1].headers["retry-after"]) <= 20
    with pytest.raises(openai.RateLimitError, match="3 requests a minute"):
        first.sdk.chat.completions.create(model="m", messages=HELLO)
    assert routers("free")[0].chat(HELLO).status_code == 200


def test_prompt_and_output_count_as_tokens(routers):
    first, second = routers("tokens")
    assert first.chat(HELLO).json()["usage"]["total_tokens"] == HELLO_TOKENS
    refusal = second.chat(HELLO)
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (429, "rate_limit_exceeded")
    assert 60 - HELLO_TOKENS <= int(refusal.headers["x-ratelimit-remaining-tokens"]) < 60 - 32


def test_a_client_that_leaves_is_charged(routers):
    first, second = routers("leaver")
    with first.stream(user("#long")) as stream:
        text = ""
        for part in stream.iter_text():
            text += part
            if text.count("word") > 150:
                break
    wait_for(lambda: first.metric("callgate_requests_total", tenant="leaver", outcome="cancelled"))
    refusal = second.chat(HELLO)
    assert refusal.status_code == 429
    assert int(refusal.headers["retry-after"]) > 40


def test_a_prompt_above_the_whole_quota_is_a_400(routers):
    response = routers("huge")[0].chat(HELLO)
    assert response.status_code == 400
    assert "32 tokens, more than your whole limit of 20" in response.text


def test_a_slot_is_held_until_its_request_ends_in_any_way(routers):
    first, second = routers("slots")
    with first.stream(user("#long")):
        refusal = second.chat(HELLO, stream=True)
        assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
    wait_for(lambda: second.chat(HELLO).status_code == 200, 5)
    assert first.chat(HELLO, logprobs=True).status_code == 400
    for client in (second, first) * 5:
        assert client.chat(HELLO, stream=True).status_code == 200


def test_every_route_that_does_work_counts(routers):
    first, second = routers("counter")

    def statuses(client):
        responses = [
            client.http.post("/tokenize", json={"prompt": "a"}),
            client.http.post("/detokenize", json={"tokens": [1]}),
            client.http.post("/v1/messages/count_tokens", json={"messages": HELLO}),
            client.http.get("/v1/responses/resp_none"),
            client.http.delete("/v1/responses/resp_none"),
        ]
        assert all("x-ratelimit-remaining-requests" in each.headers for each in responses)
        return [response.status_code for response in responses]

    assert statuses(first) == [200, 200, 200, 404, 404]
    assert statuses(second) == [429] * 5
    assert second.chat(HELLO).status_code == 429


def test_use_drains_away_evenly(monkeypatch):
    local_ledger = LocalLedger()
    limits = Limits(requests_per_minute=2)
    refused = []
    for second in (0, 1, 2, 29, 31, 32, 500, 500, 500):
        clock = SimpleNamespace(monotonic=lambda second=second: second)
        monkeypatch.setattr(ledger, "time", clock)
        balance = local_ledger.apply("a", limits, Change(requests=1))
        refused.append(bool(balance.refused_by))
    assert refused == [False, False, True, True, False, True, False, False, True]


@needs_valkey
@pytest.mark.parametrize("fault", ["killed", "frozen"])
@pytest.mark.slow
def test_without_the_store_limits_are_local_until_it_is_back(replayed, fault):
    model = replayed | {"replay_step_ms": 20}
    with valkey() as store, ExitStack() as stack:
        servers = [stack.enter_context(router(model, **TENANTS, store=store.url)) for _ in range(2)]
        first, second = (server.with_key("slots") for server in servers)
        with first.stream(user("#long")):
            if fault == "killed":
                store.kill()
            else:
                store.process.send_signal(signal.SIGSTOP)
            assert [client.chat(HELLO).status_code for client in (first, second)] == [429, 200]
            assert [server.metric("callgate_store_up") for server in servers] == [0, 0]
            if fault == "killed":
                store.start()
            else:
                store.process.send_signal(signal.SIGCONT)
            wait_for(lambda: all(server.metric("callgate_store_up") for server in servers))
            wait_for(lambda: second.chat(HELLO).status_code == 429, 10)
        wait_for(lambda: second.chat(HELLO).status_code == 200, 15)


@needs_valkey
@pytest.mark.slow
def test_the_slot_of_a_crashed_router_comes_free(monkeypatch):
    monkeypatch.setattr(shared_ledger, "LEASE_S", 1.5)
    tenant = Tenant("a", limits=Limits(concurrent_requests=1))

    async def claim_slot(quotas, slot):
        """Return the limit that refuses the claim, or None."""
        balance = await quotas.claim(tenant, Change(hold_slots=[slot]))
        return balance.refused_by

    async def crash(url):
        crashing = Quotas(ValkeyStore(url))
        surviving = Quotas(ValkeyStore(url))
        renewing = asyncio.create_task(crashing.run())
        assert await claim_slot(crashing, "first") is None
        await asyncio.sleep(2.5)
        assert await claim_slot(surviving, "second") == "concurrency"
        renewing.cancel()
        await asyncio.sleep(2)
        assert await claim_slot(surviving, "second") is None

    with valkey() as store:
        asyncio.run(crash(store.url))


@needs_valkey
def test_a_burst_of_changes_is_applied_in_order_with_one_call():
    limits = Limits(concurrent_requests=1, requests_per_minute=3)
    changes = [
        Change(requests=1, hold_slots=["a"]),
        Change(requests=1, hold_slots=["b"]),
        Change(free_slots=["a"]),
        Change(requests=1, hold_slots=["c"]),
        Change(requests=2),
    ]

    async def burst(url):
        store = ValkeyStore(url)
        store.run_script = AsyncMock(wraps=store.run_script)
        shared = SharedLedger(store)
        balances = await asyncio.gather(*(shared.apply("a", limits, each) for each in changes))
        return [(each.requests, each.refused_by) for each in balances], store.run_script.call_count

    with valkey() as server:
        outcomes, calls = asyncio.run(burst(server.url))
    assert outcomes == [(1, None), (1, "concurrency"), (1, None), (2, None), (2, "requests")]
    assert calls == 1
