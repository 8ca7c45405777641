"""What is recorded of a request, and what engines are told of its tenant."""

import pytest

from tests.samples import user
from tests.servers import Watched, router
from tests.tenants import access, records


@pytest.fixture
def logged(replayed, tmp_path):
    log, tenants = tmp_path / "usage.jsonl", access(**{'a "b"': {"limits": {"requests_per_minute": 2}}})
    with router(replayed | {"replay_step_ms": 2, "aliases": ["alias"]}, usage_log=str(log), **tenants) as server:
        yield server.with_key('a "b"'), log


def test_a_record_has_the_usage_that_the_client_was_told(logged):
    client, log = logged
    client.http.headers["x-request-id"] = "mine-1"
    response = client.chat(user("#hello"), model="alias", n=2)
    [record] = records(log, 1)
    assert response.json()["usage"]["completion_tokens"] == 18
    assert record == {
        "type": "usage",
        "version": 1,
        "id": response.headers["request-id"],
        "x_request_id": "mine-1",
        "time": record["time"],
        "tenant": 'a "b"',
        "model": "m",
        "outcome": "ok",
        "status": 200,
        "prompt_tokens": 32,
        "cached_tokens": 0,
        "output_tokens": 18,
        "seconds": record["seconds"],
        "replicas": ["local"],
    }


def test_a_request_that_is_dropped_or_refused_has_one_record(logged):
    client, log = logged
    with client.stream(user("#long")) as stream:
        next(line for line in stream.iter_lines() if "word" in line)
    records(log, 1)
    client.chat(user("#hello"), logprobs=True)
    client.chat(user("#hello"))
    assert [
        (each["outcome"], each["status"], each["prompt_tokens"], each["output_tokens"] > 0) for each in records(log, 3)
    ] == [("cancelled", 499, 32, True), ("refused", 400, 0, False), ("refused", 429, 0, False)]


def test_no_field_of_a_client_selects_another_tenants_salt(replayed):
    engine = Watched()

    def salt(key, **fields):
        server.with_key(key).chat(user("#hello"), **fields)
        return engine.generation.cache_salt

    with router(replayed, make_engine=engine.around, **access(a={}, b={})) as server:
        salts = [salt(key) for key in "aab"]
        salts += [salt("b", cache_salt=guess) for guess in (salts[0], "a")]
    assert salts[0] == salts[1]
    assert len(set(salts)) == 4
