"""`callgate usage` and its routes, and the import of usage logs."""

import csv
import gzip
import json
from pathlib import Path

import pytest

from callgate.cli import main
from tests.support.databases import total, usage
from tests.support.engines import Watched
from tests.support.samples import user
from tests.support.servers import router, wait_for
from tests.support.tenants import access

RELEASED_LOG = Path(__file__).parents[2] / "released" / "13d7f6c" / "server" / "usage.jsonl"
PRICE = {"input": 1000, "cached_input": 100, "output": 2000}


def usage_command(server, capsys, *words):
    capsys.readouterr()
    status = main(["usage", server.url, "--key", "admin", *map(str, words)])
    return status, capsys.readouterr()


def line(id, time="2026-03-01T12:00:00Z", **fields):
    record = json.loads(RELEASED_LOG.read_text().splitlines()[0])
    return json.dumps(record | {"id": id, "time": time} | fields)


@pytest.fixture
def server(replayed, in_sqlite):
    with router(replayed | {"price": PRICE}, **in_sqlite, **access(a={})) as server:
        yield server


def test_usage_is_what_clients_were_told_and_a_tenant_sees_only_its_own(replayed, in_database):
    engine = Watched()
    engine.cached = 20
    model = replayed | {"price": PRICE}
    with router(model, make_engine=engine.around, **in_database, **access(a={}, b={})) as server:
        for key in "aab":
            server.with_key(key).chat(user("#hello"))
        of_b = {"tenant": "b", "model": "m", "requests": 1, "prompt_tokens": 32}
        of_b |= {"cached_tokens": 20, "output_tokens": 9, "cost": 0.032}
        rows = usage(server, since="1h")
        assert (rows[0]["requests"], rows[0]["cost"], rows[1]) == (2, 0.064, of_b)
        client = server.with_key("b").http
        assert client.get("/v1/usage", params={"tenant": "a"}).json()["data"] == [of_b]
        assert client.get("/admin/usage").status_code == 403
        assert usage(server, until="1h") == []


@pytest.mark.slow
def test_an_open_request_is_counted_as_it_goes_and_once(replayed, in_sqlite):
    with router(replayed | {"replay_step_ms": 10}, **in_sqlite) as server:
        with server.stream(user("#long")) as stream:
            id = stream.headers["request-id"]
            so_far = wait_for(lambda: total(server, "output_tokens"), 20)
            assert server.http.get(f"/admin/requests/{id}").json()["outcome"] == "open"
        wait_for(lambda: server.http.get(f"/admin/requests/{id}").json()["outcome"] == "cancelled")
        assert (total(server), total(server, "output_tokens") >= so_far) == (1, True)


def test_a_released_log_can_be_imported_twice(replayed, in_database, capsys):
    records = [json.loads(line) for line in RELEASED_LOG.read_text().splitlines()]
    with router(replayed, **in_database, **access(a={})) as server:
        results = [usage_command(server, capsys, "--json", "--import", RELEASED_LOG) for _ in "12"]
        assert [json.loads(output.out)["imported"] for _, output in results] == [len(records), 0]
        assert total(server, "output_tokens") == sum(each["output_tokens"] for each in records)


def test_logs_are_read_as_they_are_really_kept(server, tmp_path, capsys):
    pod_log = [
        "Ray runtime started.",
        '{"level":"info","message":"Hello"}',
        f"2026-03-01T12:00:00Z stdout F {line('1', model='m')}",
        "",
        line("2", "2026-03-02T01:00:00+09:00", model="gone"),
        line("3")[:60],
        line("4", output_tokens=-1),
    ]
    (tmp_path / "pod.log").write_bytes("\r\n".join(pod_log).encode("utf-8-sig"))
    (tmp_path / "old.gz").write_bytes(gzip.compress(line("5", model="gone").encode()))
    status, output = usage_command(
        server, capsys, "--import", tmp_path / "pod.log", tmp_path / "old.gz"
    )
    assert (status, output.out) == (1, "Imported: 3. Already there: 0. Failed: 2.\n")
    assert ("line 6" in output.err, "line 7" in output.err) == (True, True)
    rows = usage(server, by="model,day")
    assert [(row["model"], row["day"], row["cost"] > 0) for row in rows] == [
        ("gone", "2026-03-01", False),
        ("m", "2026-03-01", True),
    ]


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(server, tmp_path, capsys):
    names = ["\t=1", "\x1b[2J", " @SUM(1)", "-2", "=1+1", 'a,"b"\nc']
    log = tmp_path / "log"
    log.write_text("\n".join(line(name, tenant=name) for name in names))
    usage_command(server, capsys, "--import", log)
    _, output = usage_command(server, capsys, "--csv", "--by", "tenant")
    rows = list(csv.DictReader(output.out.splitlines(keepends=True)))
    assert [row["tenant"] for row in rows] == [f"'{name}" for name in names[:-1]] + names[-1:]
    _, output = usage_command(server, capsys)
    assert ("\x1b" in output.out, len(output.out.splitlines())) == (False, len(names) + 2)


def test_a_bad_query_names_its_fault(server, capsys):
    problems = {
        ("--by", "tennant"): "did you mean 'tenant'",
        ("--since", "last week"): "`since` must be a date",
        ("--since", "1d", "--until", "2d"): "`until` lies before `since`",
    }
    for words, problem in problems.items():
        status, output = usage_command(server, capsys, *words)
        assert (status, problem in output.err) == (1, True)
