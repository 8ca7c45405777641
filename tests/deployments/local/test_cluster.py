"""`callgate serve` with the replay engine: the router, the channel and two engine deployments.

The tests share one cluster and run in order. The last that uses it stops it.
"""

import ipaddress
import json
import shlex
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import psutil
import pytest

from callgate.cli import main
from tests.support.batches import batch_line, ended, results, submit, wait_until
from tests.support.databases import inspect
from tests.support.models import GRANITE, SMALL
from tests.support.samples import hermes, user, write_script
from tests.support.servers import cluster, text_of, wait_for
from tests.support.tenants import access, records

pytestmark = pytest.mark.slow

SCRIPT = {
    "#long": "word " * 20_000,
    "Paris": hermes("get_weather", city="Paris"),
    "": "Hello there.",
}


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    return write_script(tmp_path_factory.mktemp("cluster") / "script.jsonl", SCRIPT)


@pytest.fixture(scope="module")
def server(script, tmp_path_factory):
    replay = {"engine": "replay", "replay": script}
    models = [
        {"name": "m", "aliases": ["gpt-4o"], "model": GRANITE, **replay},
        {
            "name": "narrow",
            "model": SMALL,
            "max_running_requests": 1,
            "queue_timeout_s": 40,
            "max_retries": 0,
        }
        | replay,
    ]
    config = tmp_path_factory.mktemp("cluster") / "callgate.yaml"
    config.write_text(json.dumps({"models": models, "usage_log": "usage", "json_log": "log"}))
    with cluster("--config", config, "--state-dir", config.with_name("state")) as running:
        running.config = config
        yield running


def test_the_printed_request_works(server):
    [command] = [line for line in server.log.splitlines() if line.startswith("curl ")]
    reply = json.loads(subprocess.run(shlex.split(command), capture_output=True, check=True).stdout)
    assert (
        reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"]
        == '{"city": "Paris"}'
    )


def test_many_streams_on_two_models_each_get_their_own_reply(server):
    def text(model):
        return "".join(
            chunk["choices"][0]["delta"].get("content", "")
            for chunk in server.chunks(user("Hi"), model=model)
        )

    with ThreadPoolExecutor(40) as pool:
        assert set(pool.map(text, ["m", "gpt-4o", "m", "narrow"] * 10)) == {"Hello there."}


def test_the_choices_of_one_request_each_reach_an_engine(server):
    choices = server.chat(user("Hi"), n=8).json()["choices"]
    assert [each["message"]["content"] for each in choices] == ["Hello there."] * 8


def test_an_engines_refusal_has_its_status_in_a_stream(server):
    response = server.chat(user("Hi"), stream=True, logprobs=True)
    assert (response.status_code, response.json()["error"]["param"]) == (400, "logprobs")


def test_every_port_is_on_loopback(server):
    sockets = [each for process in server.descendants() for each in process.net_connections("tcp")]
    hosts = {
        each.laddr.ip.removeprefix("::ffff:")
        for each in sockets
        if each.status == psutil.CONN_LISTEN
    }
    assert hosts
    assert [host for host in hosts if not ipaddress.ip_address(host).is_loopback] == []


def test_a_disconnect_aborts_running_and_queued_requests(server):
    with server.stream(user("#long"), model="narrow") as running:
        lines = running.iter_lines()
        next(lines)
        with server.stream(user("#long"), model="narrow"), pytest.raises(httpx.ReadTimeout):
            server.http.post(
                "/v1/chat/completions",
                json={"model": "narrow", "messages": user("#long")},
                timeout=1,
            )
    # Any of the three would hold the only slot for longer than this request may wait.
    assert server.choice(user("Hi"), model="narrow")["finish_reason"] == "stop"


def test_a_stream_waits_for_the_replacement_of_its_only_engine(server):
    [engine] = server.descendants("engine-m")
    with server.stream(user("#long"), max_tokens=100) as stream:
        lines = filter(None, stream.iter_lines())
        early = [next(lines), next(lines)]
        engine.kill()
        assert text_of([*early, *lines]) == " ".join(["word"] * 100)
    assert server.metric("callgate_resumed_streams_total") >= 1


def test_with_no_retries_a_dead_engine_ends_its_streams_with_an_error_and_is_replaced(server):
    with server.stream(user("#long"), model="narrow") as stream:
        lines = filter(None, stream.iter_lines())
        next(lines), next(lines)
        [engine] = server.descendants("engine-narrow")
        engine.kill()
        *chunks, error, _ = (line.removeprefix("data: ") for line in lines)
    assert json.loads(error)["error"]["code"] == "engine_unavailable"
    assert not any(json.loads(chunk)["choices"][0]["finish_reason"] for chunk in chunks)
    wait_for(lambda: server.chat(user("Hi"), model="narrow").status_code == 200, 120)


def test_an_engine_drops_the_streams_of_a_dead_router(server):
    with server.stream(user("#long"), model="narrow") as stream:
        lines = stream.iter_lines()
        next(lines)
        [router] = server.descendants("callgate:router")
        router.kill()
        wait_for(lambda: not server.healthy())
    wait_for(server.healthy, 120)
    assert server.choice(user("Hi"), model="narrow")["finish_reason"] == "stop"


def test_the_console_and_status_tell_of_a_refused_edit(server, capsys):
    good = server.config.read_text()
    server.config.write_text("%YAML 1.3\n---\n" + good)
    wait_for(lambda: "An edit is refused, and the earlier tenants" in server.log)
    wait_for(lambda: main(["status", server.url]) == 1)
    assert "%YAML" in capsys.readouterr().err
    server.config.write_text(good)
    wait_for(lambda: "is in force" in server.log)
    wait_for(lambda: main(["status", server.url]) == 0)


def test_each_request_has_a_line_on_the_console(server):
    id = server.chat(user("Hi")).headers["request-id"]
    wait_for(lambda: f"{id} 200 default m | 31 in (0 cached), 4 out" in server.log)


def test_a_killed_router_leaves_the_usage_of_its_stream_and_its_batch_goes_on(server):
    [router] = server.descendants("ServeReplica:callgate:router")
    with server.stream(user("#long")) as stream:
        id = stream.headers["request-id"]
        reported = wait_for(lambda: inspect(server, id).get("output_tokens"))
        batch = submit(server, [batch_line(number, "Hi", model="narrow") for number in range(100)])
        begun = wait_until(server, batch, lambda now: now.request_counts.completed)
        assert begun.status == "in_progress"
        inspect(server, id)  # This saves all records. Otherwise the last second's would be lost.
        router.kill()
    wait_for(lambda: server.healthy(), 200)
    assert inspect(server, id)["output_tokens"] >= reported
    answers = results(server, ended(server, batch).output_file_id)
    assert [each["custom_id"] for each in answers] == list(map(str, range(100)))
    for answer in (answers[0], answers[-1]):  # One from each router.
        assert inspect(server, answer["response"]["request_id"]).get("status") == 200


def test_a_signal_drains_and_a_second_ends_the_streams_and_every_process(server):
    processes = server.descendants()
    with (
        server.stream(user("#long"), max_tokens=150) as short,
        server.stream(user("#long")) as endless,
    ):
        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: "Press Ctrl-C again" in server.log)
        refused = server.chat(user("Hi"))
        assert (refused.status_code, refused.json()["error"]["code"]) == (503, "server_stopping")
        assert text_of(short.iter_lines()) == " ".join(["word"] * 150)
        server.process.send_signal(signal.SIGINT)
        *_, error, done = filter(None, endless.iter_lines())
    assert ("server_stopping" in error, done) == (True, "data: [DONE]")
    assert server.process.wait(30) == 0
    assert len(processes) > 5
    assert psutil.wait_procs(processes, 0)[1] == []

    usage = records(server.config.with_name("usage"))
    statuses = [
        [record["status"] for record in usage if record["id"] == response.headers["request-id"]]
        for response in (short, refused, endless)
    ]
    assert statuses == [[200], [503], [503]]
    with closing(sqlite3.connect(server.config.with_name("state") / "callgate.db")) as database:
        stored = dict(database.execute("SELECT id, status FROM requests"))
    assert [stored[each.headers["request-id"]] for each in (short, endless)] == [200, 503]
    [logs] = (server.config.with_name("state") / "logs").iterdir()
    assert (str(logs) in server.log, (logs / "raylet.out").exists()) == (True, True)


@pytest.mark.thorough
def test_a_restarted_haproxy_gives_no_404_and_a_drain_ends_at_its_timeout(script, tmp_path):
    model = {"name": "m", "model": SMALL, "engine": "replay", "replay": script}
    (tmp_path / "config").write_text(json.dumps({"models": [model], "drain_timeout_s": 2}))
    with cluster("--config", tmp_path / "config", "--proxy") as server:
        [haproxy] = server.descendants("haproxy -")
        haproxy.kill()
        statuses = []

        def is_back():
            with suppress(httpx.TransportError):
                statuses.append(server.chat(user("Hi")).status_code)
            return 200 in statuses

        wait_for(is_back, 120)
        assert set(statuses) <= {200, 503}
        with server.stream(user("#long")) as endless:
            server.process.send_signal(signal.SIGINT)
            assert "server_stopping" in endless.read().decode()
        assert server.process.wait(30) == 0


@pytest.mark.thorough
def test_without_a_file_the_usage_records_are_printed_up_to_the_last(script, tmp_path):
    model = {"name": "m", "model": SMALL, "engine": "replay", "replay": script}
    config = {"models": [model], "drain_timeout_s": 1} | access(a={})
    (tmp_path / "config").write_text(json.dumps(config))
    with cluster("--config", tmp_path / "config", key="a") as server:
        server.chat(user("Hi"))
        with server.stream(user("#long")):
            server.process.send_signal(signal.SIGINT)
            assert server.process.wait(30) == 0
        printed = [json.loads(line) for line in server.log.splitlines() if line.startswith("{")]
    assert [(each["tenant"], each["status"]) for each in printed] == [("a", 200), ("a", 503)]


@pytest.mark.thorough
def test_no_process_outlives_a_killed_command(script):
    flags = ["--served-model-name", "m", "--engine", "replay", "--replay", script]
    with cluster(SMALL, *flags) as server:
        processes = server.descendants()
        with server.stream(user("#long")):
            server.process.kill()
            assert server.process.wait(30) == -signal.SIGKILL
        assert len(processes) > 5
        assert psutil.wait_procs(processes, 15)[1] == []
