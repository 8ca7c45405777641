"""Daily and monthly budgets. A request for #hello has 32 tokens of prompt and 9 of output."""

from datetime import UTC, datetime

import openai
import pytest

from callgate_router.tenants import budget
from tests.support.databases import total
from tests.support.samples import user
from tests.support.servers import router, wait_for
from tests.support.tenants import access, needs_valkey, valkey

PRICE = {"input": 1000, "output": 2000}  # So that request costs 0.05.


def ask(server, text="#hello", key="a"):
    return server.with_key(key).chat(user(text)).status_code


def tenants(**limits):
    return access(a={"limits": limits}, b={})


@pytest.mark.parametrize(
    "limits",
    [
        {"tokens_per_day": 100},
        {"tokens_per_month": 100},
        {"cost_per_day": 0.12},
        {"cost_per_month": 0.12},
    ],
    ids=str,
)
def test_a_prompt_that_does_not_fit_is_refused(replayed, in_sqlite, limits):
    with router(replayed | {"price": PRICE}, **in_sqlite, **tenants(**limits)) as server:
        assert [ask(server), ask(server)] == [200, 200]
        with pytest.raises(openai.RateLimitError, match=next(iter(limits))) as refusal:
            server.with_key("a").sdk.chat.completions.create(model="m", messages=user("#hello"))
        assert refusal.value.code == "insufficient_quota"
        assert refusal.value.response.headers["x-should-retry"] == "false"
        assert ask(server, key="b") == 200
        spent = server.metric("callgate_budget_used_ratio", tenant="a")
        assert spent == pytest.approx(0.82, abs=0.02)


def test_a_reply_is_never_cut_and_a_refusal_costs_nothing(replayed, in_sqlite):
    with router(replayed, **in_sqlite, **tenants(tokens_per_day=40)) as server:
        client = server.with_key("a")
        assert client.chat(user("#hello"), logprobs=True).status_code == 400
        assert client.choice(user("#long"))["finish_reason"] == "stop"
        assert ask(server) == 429


def test_a_budget_renews_at_midnight_in_utc(replayed, in_sqlite, monkeypatch):
    def at(*time):
        monkeypatch.setattr(budget, "now", lambda: datetime(*time, tzinfo=UTC))
        return server.with_key("a").chat(user("#hello"))

    with router(
        replayed, **in_sqlite, **tenants(tokens_per_day=50, tokens_per_month=100)
    ) as server:
        times = [(1, 30, 0), (1, 30, 23, 59), (1, 31, 0), (2, 1, 0), (2, 2, 0), (2, 3, 0)]
        responses = [at(2100, *time) for time in times]
    assert [each.status_code for each in responses] == [200, 429, 200, 200, 200, 429]
    assert responses[1].headers["retry-after"] == "60"
    assert "renews on 2100-03-01" in responses[5].text


def test_routers_without_valkey_learn_from_the_database(replayed, in_database):
    keys = in_database | tenants(tokens_per_month=50)
    with router(replayed, **keys) as one, router(replayed, **keys) as other:
        assert ask(one) == 200
        wait_for(lambda: other.metric("callgate_budget_used_ratio") == 0.82, 10)
        assert ask(other) == 429


@needs_valkey
@pytest.mark.slow
def test_a_budget_holds_across_routers_and_after_everything_restarts(
    replayed, in_database, tmp_path
):
    with valkey() as store:
        keys = in_database | tenants(tokens_per_month=180) | {"store": store.url}
        with router(replayed, **keys) as one, router(replayed, **keys) as other:
            assert [ask(each) for each in (one, other, one)] == [200, 200, 200]
        store.kill()
        store.start()
        keys["state_dir"] = str(tmp_path / "another disk")
        with router(replayed, **keys) as one, router(replayed, **keys) as other:
            assert [ask(each) for each in (one, other, one)] == [200, 429, 429]
            wait_for(lambda: total(one, "prompt_tokens") == 4 * 32)
