"""The usage record of a request, and the cache salt that engines get for its tenant."""

import errno
import gzip
import json
import os
from types import SimpleNamespace

import pytest

from callgate_router.accounting import usage_log
from callgate_router.config.keys import key_digest
from tests.support.engines import Watched
from tests.support.samples import user
from tests.support.servers import router
from tests.support.tenants import access, records


@pytest.fixture
def logged(replayed, tmp_path):
    """A client whose tenant may make two requests a minute, and the path of the usage log."""
    log = tmp_path / "usage.jsonl"
    tenants = access(**{'a "b"': {"limits": {"requests_per_minute": 2}}})
    model = replayed | {"replay_step_ms": 2, "aliases": ["alias"]}
    with router(model, usage_log=str(log), **tenants) as server:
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
        "route": None,
        "outcome": "ok",
        "status": 200,
        "prompt_tokens": 32,
        "cached_tokens": 0,
        "output_tokens": 18,
        "seconds": record["seconds"],
        "replicas": ["local"],
        "reply_id": response.json()["id"],
        "batch_id": None,
        "key": key_digest('a "b"')[:15],
        "user": None,
        "cost": 0,
        "prompt_seconds": record["prompt_seconds"],
        "queue_seconds": record["queue_seconds"],
        "first_token_seconds": record["first_token_seconds"],
        "finish_reason": "stop",
        "error_code": None,
        "cache_miss": None,
        "missed_tokens": None,
        "changed_message": None,
        "calls": [],
    }


def test_a_request_that_is_dropped_or_refused_has_one_record(logged):
    client, log = logged
    with client.stream(user("#long")) as stream:
        next(line for line in stream.iter_lines() if "word" in line)
    records(log, 1)
    client.chat(user("#hello"), logprobs=True)
    client.chat(user("#hello"))
    summaries = [
        (record["outcome"], record["status"], record["prompt_tokens"], record["output_tokens"] > 0)
        for record in records(log, 3)
    ]
    assert summaries == [
        ("cancelled", 499, 32, True),
        ("refused", 400, 0, False),
        ("refused", 429, 0, False),
    ]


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


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages", "/v1/responses"])
def test_every_refusal_has_an_id_and_one_record(replayed, tmp_path, path):
    valid = {"model": "m", "messages": user("#hello"), "input": "#hello", "max_tokens": 1}
    refused = [
        ({"json": valid | {"temperature": 9}}, 400, "m"),
        ({"json": valid | {"chat_template": "x"}}, 400, "m"),
        ({"json": valid | {"model": "other"}}, 404, ""),
        ({"content": b"{"}, 400, ""),
        ({"content": gzip.compress(b"{}"), "headers": {"content-encoding": "gzip"}}, 415, ""),
        ({"json": valid | {"metadata": [[]] * 600_000}}, 413, ""),
    ]
    log = tmp_path / "usage.jsonl"
    with router(replayed, usage_log=str(log), **access(a={})) as server:
        client = server.with_key("a")
        responses = [client.http.post(path, **request) for request, _, _ in refused]
    assert [(each["id"], each["status"], each["model"]) for each in records(log)] == [
        (response.headers["request-id"], status, model)
        for response, (_, status, model) in zip(responses, refused, strict=True)
    ]
    assert [each.status_code for each in responses] == [status for _, status, _ in refused]
    assert "compressed" in responses[4].text


def test_a_full_disk_tears_no_line_and_loses_no_record(replayed, tmp_path, monkeypatch, caplog):
    log = tmp_path / "usage.jsonl"
    room = [10**6]

    def write_while_there_is_room(descriptor, data):
        left = room[0] - os.fstat(descriptor).st_size
        if left <= 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return os.write(descriptor, data[:left])

    small_disk = SimpleNamespace(**vars(os) | {"write": write_while_there_is_room})
    monkeypatch.setattr(usage_log, "os", small_disk)
    with router(replayed, usage_log=str(log)) as server:
        ids = [server.chat(user("#hello")).headers["request-id"]]
        room[0] = log.stat().st_size + 100
        ids += [server.chat(user("#hello")).headers["request-id"] for _ in range(2)]
        assert log.read_text().endswith("}\n")
        assert server.metric("callgate_unwritten_usage_records") == 2
        assert [id in caplog.text for id in ids] == [False, True, True]
        room[0] = 10**6
        assert [record["id"] for record in records(log, 3)] == ids


def test_a_line_that_a_crash_tore_does_not_spoil_the_next(logged):
    client, log = logged
    log.write_text('{"type":"usa')
    id = client.chat(user("#hello")).headers["request-id"]
    assert json.loads(log.read_text().splitlines()[1])["id"] == id
