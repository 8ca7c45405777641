"""`/v1/files` and `/v1/batches`, driven by the official SDK."""

import asyncio
import os
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import openai
import pytest

from callgate_deployments.engines.replay_engine import ReplayEngine
from callgate_router.accounting import request_accounting
from callgate_router.batch import job, validation
from callgate_router.http import uploads
from tests.support.batches import batch_line, ended, results, submit, wait_until
from tests.support.databases import inspect, needs_postgresql, total
from tests.support.samples import TOOLS, strict, user
from tests.support.servers import router, wait_for
from tests.support.tenants import access

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(replayed, tmp_path_factory):
    """Its model has two slots, and takes 5 ms for a token."""
    folder = tmp_path_factory.mktemp("batches")
    database = {"database": f"sqlite:///{folder}/db", "state_dir": str(folder)}
    model = replayed | {"replay_step_ms": 5, "max_running_requests": 2}
    with router(model, **database, **access(a={}, b={})) as server:
        yield server.with_key("a")


class Pause:
    """Replies of more than ten tokens wait after the tenth, in their slots, until it `is_over`."""

    def __init__(self):
        self.waiting = 0  # How many have got that far.
        self.is_over = False


@pytest.fixture
def pause(monkeypatch):
    pause, generate = Pause(), ReplayEngine.generate

    async def generate_with_pause(engine, generation, emit):
        outputs = []
        await generate(engine, generation, outputs.append)
        for number, output in enumerate(outputs):
            if number == 10:
                pause.waiting += 1
                while not pause.is_over:
                    await asyncio.sleep(0.01)
            emit(output)

    monkeypatch.setattr(ReplayEngine, "generate", generate_with_pause)
    yield pause
    pause.is_over = True


def interrupted_batch(client, pause, **fields):
    """Run two lines of 40 tokens, one of which loses its slot to another tenant on the way."""
    before = client.metric("callgate_preemptions_total")
    lines = [batch_line(number, "#long", max_tokens=40, **fields) for number in range(2)]
    batch = submit(client, lines)
    wait_for(lambda: pause.waiting == 2)
    assert client.with_key("b").chat(user("#hello")).status_code == 200
    pause.is_over = True
    batch = ended(client, batch)
    assert client.metric("callgate_preemptions_total") == before + 1
    return batch


def counts(batch):
    counts = batch.request_counts
    return batch.status, counts.total, counts.completed, counts.failed


def test_each_line_is_answered_in_order_and_counted(replayed, in_database):
    limits = {"requests_per_minute": 10**4, "tokens_per_minute": 10}  # They leave batches alone.
    with router(replayed, **in_database, **access(a={"limits": limits})) as server:
        client = server.with_key("a")
        lines = [batch_line(number) for number in range(40)]
        lines += [batch_line("call", "#call", tools=TOOLS), batch_line("bad", model="other")]
        saved_on_windows = ("\r\n".join(lines) + "\r\n\r\n").encode("utf-8-sig")
        batch = ended(client, submit(client, saved_on_windows, metadata={"run": "1"}))
        assert (counts(batch), batch.metadata) == (("completed", 42, 41, 1), {"run": "1"})
        *answers, call = results(client, batch.output_file_id)
        assert [each["custom_id"] for each in answers] == list(map(str, range(40)))
        assert call["response"]["body"]["choices"][0]["finish_reason"] == "tool_calls"
        [failure] = results(client, batch.error_file_id)
        assert (failure["custom_id"], failure["response"]["status_code"]) == ("bad", 404)
        assert inspect(server, call["response"]["request_id"])["batch_id"] == batch.id
        assert total(server) == 42
        with pytest.raises(openai.ConflictError):
            client.sdk.batches.cancel(batch.id)


def test_files_come_back_whole_and_can_be_listed_and_deleted(replayed, in_database):
    with router(replayed, retention={"files_mb_per_tenant": 3}, **in_database) as server:
        files = server.sdk.files
        content = os.urandom(2 * 2**20 + 5)
        created = [
            files.create(file=("é.jsonl", data), purpose="batch") for data in (content, b"1", b"2")
        ]
        assert (files.content(created[0].id).content, created[0].filename) == (content, "é.jsonl")
        assert files.retrieve(created[0].id) == created[0]
        assert list(files.list(limit=2)) == created[::-1]
        with pytest.raises(openai.BadRequestError, match="3 MiB in all"):
            files.create(file=content, purpose="batch")
        for file in files.list(limit=1, order="asc"):
            assert files.delete(file.id).deleted
        assert list(files.list()) == []


def test_to_a_tenant_anothers_batch_and_files_do_not_exist(client):
    batch = ended(client, submit(client, [batch_line(1)]))
    other = client.with_key("b")
    requests = [("GET", f"/v1/batches/{batch.id}"), ("POST", f"/v1/batches/{batch.id}/cancel")]
    for id in (batch.input_file_id, batch.output_file_id):
        requests += [
            ("GET", f"/v1/files/{id}"),
            ("GET", f"/v1/files/{id}/content"),
            ("DELETE", f"/v1/files/{id}"),
        ]
    assert {other.http.request(*request).status_code for request in requests} == {404}
    assert (list(other.sdk.files.list()), list(other.sdk.batches.list())) == ([], [])
    with pytest.raises(openai.NotFoundError):
        other.sdk.batches.create(
            input_file_id=batch.input_file_id, endpoint=batch.endpoint, completion_window="24h"
        )


def test_an_invalid_file_fails_before_any_line_runs(client):
    elsewhere = batch_line(3).replace("/chat/completions", "/embeddings")
    before = total(client)
    batch = ended(client, submit(client, [batch_line(1), "{oops", batch_line(1), elsewhere]))
    assert (batch.status, [error.line for error in batch.errors.data]) == ("failed", [2, 3, 4])
    assert total(client) == before


def test_input_past_a_limit_is_refused(client, monkeypatch):
    monkeypatch.setattr(validation, "MAX_REQUESTS", 2)
    monkeypatch.setattr(uploads, "MAX_FILE_BYTES", 2**20)
    for content in ([batch_line(number) for number in range(3)], b"\n" * 2**20):
        assert ended(client, submit(client, content)).errors.data[0].code == "too_many_requests"
    forms = [
        ({"file": b"x" * (2**20 + 1)}, "batch", 413),
        ({"file": b""}, "batch", 400),
        ({"other": b"x"}, "batch", 400),
        ({"file": b"x"}, "fine-tune", 400),
    ]
    for files, purpose, status in forms:
        assert (
            client.http.post("/v1/files", files=files, data={"purpose": purpose}).status_code
            == status
        )
    broken = {"content-type": "multipart/form-data; boundary=b"}
    assert client.http.post("/v1/files", content=b"nonsense", headers=broken).status_code == 400


@pytest.mark.parametrize("ending", ["cancelled", "expired"])
def test_a_batch_that_ends_early_keeps_its_answers_and_names_the_rest(client, ending, monkeypatch):
    lines = [batch_line("quick"), *(batch_line(number, "#long") for number in range(5))]
    batch = submit(client, lines, completion_window="1h")
    wait_until(client, batch, lambda now: now.request_counts.completed)
    if ending == "cancelled":
        with pytest.raises(openai.ConflictError, match="still reads this file"):
            client.sdk.files.delete(batch.input_file_id)
        assert client.sdk.batches.cancel(batch.id).status == "cancelling"
    else:
        monkeypatch.setattr(job, "now", lambda: datetime.now(UTC) + timedelta(hours=1))
    batch = ended(client, batch)
    assert counts(batch) == (ending, 6, 1, 5)
    assert {each["error"]["code"] for each in results(client, batch.error_file_id)} == {
        f"batch_{ending}"
    }
    assert client.metric("callgate_open_requests") == 0


def test_a_batch_gives_up_its_slots_and_loses_no_token(client, pause):
    batch = interrupted_batch(client, pause)
    one, other = (each["response"]["body"] for each in results(client, batch.output_file_id))
    assert (one["choices"], one["usage"]) == (other["choices"], other["usage"])


def test_a_line_with_a_grammar_makes_way_too_and_counts_once(client, pause):
    before = total(client, "output_tokens", tenant="a")
    batch = interrupted_batch(client, pause, tools=[strict(each) for each in TOOLS])
    assert counts(batch) == ("completed", 2, 2, 0)
    assert total(client, "output_tokens", tenant="a") == before + 2 * 40


def test_priority_orders_a_tenants_waiting_requests(client):
    def ended_at(stream):
        stream.raise_for_status().read()
        return datetime.fromisoformat(inspect(client, stream.headers["request-id"])["time"])

    with client.stream(user("#long")), ExitStack() as streams:
        with client.stream(user("#long")):
            # A stream has its headers once it is in the queue.
            waiting = [
                streams.enter_context(client.stream(user("#hello"), priority=priority))
                for priority in (5, -5, 0)
            ]
        last, first, middle = map(ended_at, waiting)
    assert first < middle < last


def test_lines_past_the_budget_fail(replayed, in_sqlite):
    limits = {"tokens_per_day": 100, "concurrent_requests": 1}
    with router(replayed, **in_sqlite, **access(a={"limits": limits})) as server:
        client = server.with_key("a")
        batch = ended(client, submit(client, [batch_line(number) for number in range(5)]))
        assert counts(batch) == ("completed", 5, 2, 3)
        failures = results(client, batch.error_file_id)
        assert {each["response"]["body"]["error"]["code"] for each in failures} == {
            "insufficient_quota"
        }


def test_a_cancelled_batch_held_few_choices_and_leaves_no_spending(
    replayed, in_sqlite, monkeypatch
):
    monkeypatch.setattr(request_accounting, "REPORT_EVERY_S", 0)
    model = replayed | {"replay_step_ms": 5, "max_running_requests": 8}
    with router(model, **in_sqlite, **access(a={"limits": {"tokens_per_day": 1000}})) as server:
        client = server.with_key("a")
        batch = submit(client, [batch_line(number, "#long", n=4) for number in range(8)])
        wait_for(lambda: server.metric("callgate_open_requests"))
        time.sleep(2.5)  # Open requests would have been reported and polled by now.
        assert (server.metric("callgate_open_requests"), total(server)) == (2, 0)
        ended(client, client.sdk.batches.cancel(batch.id))
        assert server.metric("callgate_budget_used_ratio") == 0


def test_a_batch_stops_when_its_results_fill_the_tenants_room(replayed, in_sqlite):
    model = replayed | {"max_running_requests": 1, "replay_step_ms": 1}
    with router(model, retention={"files_mb_per_tenant": 0.1}, **in_sqlite) as server:
        batch = ended(server, submit(server, [batch_line(number) for number in range(700)]))
        assert (batch.status, batch.errors.data[0].code) == ("failed", "storage_full")
        assert 0 < len(results(server, batch.output_file_id)) < 700


def test_a_batch_whose_results_are_the_last_files_that_fit_completes(
    replayed, in_sqlite, monkeypatch
):
    monkeypatch.setattr("callgate_router.batch.files.MAX_FILES_PER_TENANT", 3)
    model = replayed | {"max_running_requests": 1, "replay_step_ms": 1}
    with router(model, **in_sqlite) as server:
        batch = ended(server, submit(server, [batch_line(number) for number in range(150)]))
        assert (batch.status, batch.request_counts.completed) == ("completed", 150)


@needs_postgresql
def test_a_batch_outlives_its_router_and_the_database(
    replayed, in_postgresql, postgresql_server, pause
):
    model = replayed | {"replay_step_ms": 5, "max_running_requests": 2}
    lines = [batch_line(number) for number in range(120)]
    lines[60] = batch_line(60, "#long", max_tokens=40)  # The batch cannot end while this pauses.
    with router(model, **in_postgresql) as server:
        batch = submit(server, lines)
        wait_until(server, batch, lambda now: now.request_counts.completed)
    with router(model, **in_postgresql) as server:
        assert server.sdk.batches.retrieve(batch.id).status == "in_progress"
        wait_for(lambda: server.metric("callgate_open_requests"))
        with postgresql_server.down():
            wait_for(lambda: server.metric("callgate_database_up") == 0)
            pause.is_over = True
        wait_for(lambda: total(server))
        answers = results(server, ended(server, batch).output_file_id)
        assert [each["custom_id"] for each in answers] == list(map(str, range(120)))
        wait_for(lambda: (total(server), total(server, "output_tokens")) == (120, 119 * 9 + 40))
