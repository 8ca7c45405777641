"""Edits of the file of a running `callgate serve`, which has two routers.

The tests of the replay engine share one cluster and run in order.
"""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import pytest

from callgate.cli import main
from tests.support.adapters import write_adapter
from tests.support.models import SMALL, TINY_VISION
from tests.support.pictures import circle, showing
from tests.support.samples import user, write_script
from tests.support.servers import cluster, needs_vllm, samples, text_of, wait_for
from tests.support.updates import (
    ask,
    listed,
    marked_template,
    probe_length,
    prod,
    replicas_of,
    roll_out,
    status,
    steady_streams,
    wait_on_every_router,
)

pytestmark = pytest.mark.slow


@contextmanager
def editable_cluster(folder, models):
    """A cluster whose `apply` saves its file anew."""

    def apply(models, routes=(), **keys):
        config = {"models": models, "routes": routes, "router": {"replicas": 2}} | keys
        (folder / "config").write_text(json.dumps(config))

    apply(models, prod(old=100))
    with cluster("--config", folder / "config") as server:
        server.apply = apply
        wait_for(lambda: status(server)["routers"]["states"] == {"RUNNING": 2})
        routers = server.descendants("callgate:router")
        yield server
        assert set(routers) & set(server.descendants("callgate:router"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("edits")


@pytest.fixture(scope="module")
def without_weights(folder):
    ignore = shutil.ignore_patterns("*.safetensors")
    return str(shutil.copytree(SMALL, folder / "without-weights", ignore=ignore))


def replaying(folder, name, text):
    script = write_script(
        folder / f"{text}.jsonl", {"#long": f"{text} " * 999, "": f"{text} " * 20}
    )
    return {"name": name, "model": SMALL, "engine": "replay", "replay": script}


@pytest.fixture(scope="module")
def server(folder):
    lost = replaying(folder, "lost", "one") | {"tokenizer": "./nowhere"}
    with editable_cluster(folder, [replaying(folder, "old", "one"), lost]) as running:
        yield running


def test_a_model_that_cannot_load_affects_only_itself(server, capsys):
    assert (server.healthy(), listed(server)) == (True, {"old", "prod"})
    assert server.chat(user("Hi"), model="lost").status_code == 503
    assert main(["status", server.url]) == 1
    assert "lost is not served as it is configured: there is no folder" in capsys.readouterr().err
    assert "lost cannot be loaded" in server.log
    assert server.metric("callgate_model_failed", model="lost") == 1


def test_a_model_replaces_another_under_steady_streams(server, folder, without_weights):
    routers = server.descendants("callgate:router")
    broken = {"model": without_weights, "engine": "transformers", "replay": None}
    old = replaying(folder, "old", "one")
    roll_out(server, server.apply, old, broken, cause="model.safetensors", clients=4)
    assert server.descendants("callgate:router") == routers
    wait_for(lambda: not server.descendants("engine-old"))


def test_a_request_keeps_its_version_while_another_starts_beside_it(server, folder):
    marked = probe_length(server, "new")
    with server.stream(user("#long"), model="new", max_tokens=900) as stream:
        server.apply([replaying(folder, "new", "two")])
        texts = set()

        def has_switched():
            texts.add(ask(server, "new")[1])
            return len(texts) == 2

        wait_for(has_switched)
        assert text_of(stream.iter_lines()) == " ".join(["one"] * 900)
    assert {text.split()[0] for text in texts} == {"one", "two"}
    wait_on_every_router(lambda: probe_length(server, "new") < marked)


def test_a_broken_template_leaves_the_one_before(server, folder):
    length = probe_length(server, "new")
    for template, cause in (("{% if %}", "Expected an expression"), ("{{ 1 }}", "does not render")):
        server.apply([replaying(folder, "new", "two") | {"chat_template": template}])
        wait_for(lambda cause=cause: cause in (status(server)["models"]["new"]["problem"] or ""))
        assert (probe_length(server, "new"), server.healthy()) == (length, True)


def test_an_empty_template_is_refused(server, folder):
    (folder / "empty.jinja").touch()
    server.apply([replaying(folder, "new", "two") | {"chat_template": "empty.jinja"}])
    wait_for(lambda: "is empty" in (status(server)["models"]["new"]["problem"] or ""))


def test_a_change_of_replicas_only_adds_or_drains(server, folder):
    model = replaying(folder, "new", "two")
    first = replicas_of(server, "new")
    with steady_streams(server, "new", clients=4, conversations=4):
        server.apply([model | {"replicas": {"min": 2, "max": 3}}])
        wait_for(lambda: len(replicas_of(server, "new")) == 2)
        both = replicas_of(server, "new")
        server.apply([model])
        wait_for(lambda: status(server)["models"]["new"]["states"] == {"RUNNING": 1})
    assert first < both > replicas_of(server, "new")


def test_a_cycle_is_refused_and_a_fixed_key_is_named(server, folder, capsys):
    model = replaying(folder, "new", "two")
    server.apply([model], [{"name": "loop", "targets": ["loop"]}])
    wait_for(lambda: "cycle" in (status(server)["refused_edit"] or ""))
    assert server.healthy()
    server.apply([model], metrics_port=9999)
    wait_for(
        lambda: main(["status", server.url]) == 0 and "metrics_port" in capsys.readouterr().err
    )
    assert "These keys change only at a restart: metrics_port" in server.log


def test_a_name_that_comes_back_starts_from_zero_with_all_that_its_backlog_needs(server, folder):
    elastic = {"replicas": {"min": 0, "max": 4, "upscale_delay_s": 300}, "max_running_requests": 4}
    server.apply([replaying(folder, "new", "two"), replaying(folder, "old", "one") | elastic])
    wait_on_every_router(lambda: "old" in listed(server))
    with ThreadPoolExecutor(12) as pool:
        replies = [pool.submit(ask, server, "old") for _ in range(12)]
        wait_for(lambda: status(server)["models"]["old"]["states"] == {"STARTING": 3})
        assert {each.result()[1].split()[0] for each in replies} == {"one"}


def test_a_target_without_a_replica_falls_back_and_gets_one(server, folder):
    models = [replaying(folder, "new", "two"), replaying(folder, "cold", "one")]
    models[1] |= {"replicas": {"min": 0}, "chat_template": marked_template()}
    server.apply(models, [{"name": "r", "targets": ["cold"], "fallbacks": ["new"]}])
    wait_on_every_router(lambda: "cold" in listed(server))
    assert ask(server, "r")[0] == "new"
    wait_for(lambda: status(server)["models"]["cold"]["states"] == {"RUNNING": 1})
    wait_on_every_router(lambda: ask(server, "r")[0] == "cold")


def test_adapters_come_and_go_and_only_the_first_restarts_the_engines(server, folder, capsys):
    def apply(*names):
        adapters = [{"name": name, "path": f"./{name}"} for name in names]
        server.apply([replaying(folder, "new", "two") | {"adapters": adapters}])

    for name in ("sql", "poems"):
        write_adapter(folder / name)
    without_adapters = replicas_of(server, "new")
    apply("sql")
    wait_on_every_router(lambda: listed(server) == {"new", "sql"})
    wait_for(lambda: not replicas_of(server, "new") & without_adapters)
    replicas = replicas_of(server, "new")
    apply("poems", "missing")
    wait_on_every_router(lambda: listed(server) == {"new", "poems"})
    assert ask(server, "poems")[1].startswith("two")
    assert server.chat(user("Hi"), model="sql").status_code == 404
    assert main(["status", server.url]) == 1
    assert "the adapter missing cannot be loaded: there is no folder" in capsys.readouterr().err
    apply()
    wait_on_every_router(lambda: listed(server) == {"new"})
    assert replicas_of(server, "new") == replicas


@needs_vllm
@pytest.mark.thorough
def test_an_adapter_is_replaced_on_vllm_and_its_requests_stay_with_one_replica(tmp_path):
    def with_adapter(path):
        arguments = {"enforce_eager": True, "max_model_len": 256, "skip_mm_profiling": True}
        model = {"name": "old", "model": TINY_VISION, "engine": "vllm", "replicas": 2}
        adapters = [{"name": "tuned", "path": path}]
        return [model | {"engine_args": arguments | {"dtype": "bfloat16"}, "adapters": adapters}]

    for seed in (0, 1):
        write_adapter(tmp_path / f"v{seed}", seed)
    with editable_cluster(tmp_path, with_adapter("v0")) as server:
        wait_for(lambda: len(replicas_of(server, "old")) == 2, 300)
        replicas = replicas_of(server, "old")
        _, first = ask(server, "tuned")
        time.sleep(2)  # The other router hears of it with the replica's next heartbeat.
        for conversation in range(12):
            ask(server, "tuned", conversation)
        loaded = []
        for port in range(9400, 9410):
            with suppress(httpx.ConnectError):
                page = httpx.get(f"http://127.0.0.1:{port}/metrics").text
                loaded += samples(page, "callgate_engine_loaded_adapters", model="old")
        assert sorted(loaded) == [0, 1]

        server.apply(with_adapter("v1"), prod(old=100))
        wait_on_every_router(lambda: ask(server, "tuned")[1] != first)
        assert server.choice(showing(circle("red")), model="tuned", max_tokens=2)["message"]
        assert replicas_of(server, "old") == replicas


@needs_vllm
@pytest.mark.timeout(1200)  # It starts three engines, one after another.
def test_a_model_replaces_another_on_vllm(tmp_path, without_weights):
    # In float32, a greedy reply does not depend on what else is in its batch.
    arguments = {"enforce_eager": True, "max_model_len": 256, "dtype": "float32"}
    old = {"name": "old", "model": SMALL, "engine": "vllm", "engine_args": arguments}
    with editable_cluster(tmp_path, [old]) as server:
        broken = {"model": without_weights}
        roll_out(server, server.apply, old, broken, cause="model weights", clients=1)
