"""`callgate serve` with the replay engine: the router, the token channel and two engine deployments."""

import ipaddress
import json
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.models import GRANITE, SMOLLM
from tests.samples import hermes, user, write_script
from tests.servers import cluster, text_of, wait_for

pytestmark = pytest.mark.slow

SCRIPT = {"#long": "word " * 20_000, "Paris": hermes("get_weather", city="Paris"), "": "Hello there."}


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    return write_script(tmp_path_factory.mktemp("cluster") / "script.jsonl", SCRIPT)


@pytest.fixture(scope="module")
def server(script, tmp_path_factory):
    replay = {"engine": "replay", "replay": script}
    models = [
        {"name": "m", "aliases": ["gpt-4o"], "model": GRANITE, **replay},
        {"name": "narrow", "model": SMOLLM, "max_running_requests": 1, "queue_timeout_s": 40, "max_retries": 0}
        | replay,
    ]
    config = tmp_path_factory.mktemp("cluster") / "callgate.yaml"
    config.write_text(json.dumps({"models": models}))
    with cluster("--config", config) as running:
        yield running


def test_the_printed_request_works(server):
    [command] = [line for line in server.log.splitlines() if line.startswith("curl ")]
    reply = json.loads(subprocess.run(shlex.split(command), capture_output=True, check=True).stdout)
    assert reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] == '{"city": "Paris"}'


def test_many_streams_on_two_models_each_get_their_own_reply(server):
    def text(model):
        return "".join(
            chunk["choices"][0]["delta"].get("content", "") for chunk in server.chunks(user("Hi"), model=model)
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
    hosts = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == psutil.CONN_LISTEN}
    assert hosts
    assert [host for host in hosts if not ipaddress.ip_address(host).is_loopback] == []


def test_a_disconnect_aborts_running_and_queued_requests(server):
    with server.stream(user("#long"), model="narrow") as running:
        lines = running.iter_lines()
        next(lines)
        with server.stream(user("#long"), model="narrow"), pytest.raises(httpx.ReadTimeout):
            server.http.post("/v1/chat/completions", json={"model": "narrow", "messages": user("#long")}, timeout=1)
    # Any of the three would hold the only slot for longer than this request may wait.
    assert server.choice(user("Hi"), model="narrow")["finish_reason"] == "stop"


def test_a_stream_waits_for_the_replacement_of_its_only_engine(server):
    with server.stream(user("#long"), max_tokens=100) as stream:
        lines = filter(None, stream.iter_lines())
        early = [next(lines), next(lines)]
        [engine] = server.descendants("engine-m")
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


def test_a_reply_streams_through_serves_proxy(script):
    with cluster(GRANITE, "--served-model-name", "m", "--engine", "replay", "--replay", script, "--proxy") as server:
        assert "haproxy" in {each.name() for each in server.descendants()}
        with server.stream(user("Hi")) as stream:
            assert text_of(filter(None, stream.iter_lines())) == "Hello there."


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_no_process_outlives_the_command(script, stop, status):
    with cluster(SMOLLM, "--served-model-name", "m", "--engine", "replay", "--replay", script) as server:
        processes = server.descendants()
        with server.stream(user("#long")):
            server.process.send_signal(stop)
            assert server.process.wait(30) == status
        assert len(processes) > 5
        assert psutil.wait_procs(processes, 0 if stop == signal.SIGINT else 15)[1] == []
