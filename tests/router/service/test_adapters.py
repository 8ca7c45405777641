"""Adapters as names of the catalog, and what they do to a model's version."""

import os

import pytest

from callgate_router.config.loading import load_config, parse_config, parse_model
from callgate_router.core.errors import ConfigError
from callgate_router.models.adapters import read_adapter, with_room_for_adapters
from tests.support.adapters import write_adapter
from tests.support.engines import Watched
from tests.support.samples import user
from tests.support.servers import router
from tests.support.tenants import access, records


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapters")
    for rank in (8, 16, 20, 600):
        write_adapter(folder / str(rank), rank=rank)
    return folder


def listing(folder, *names):
    return {"adapters": [{"name": f"r{name}", "path": str(folder / str(name))} for name in names]}


def test_an_adapter_is_listed_allowed_and_counted_by_its_own_name(replayed, folder, tmp_path):
    engine = Watched()
    tenants = access(all={}, base={"models": ["m"]}, tuned={"models": ["r8"]})
    model = replayed | listing(folder, 8, "missing")
    log = tmp_path / "usage"
    with router(model, make_engine=engine.around, usage_log=str(log), **tenants) as server:
        everyone, base, tuned = map(server.with_key, ("all", "base", "tuned"))
        listed = [[each.id for each in who.sdk.models.list()] for who in (everyone, base, tuned)]
        assert listed == [["m", "r8"], ["m"], ["r8"]]

        assert tuned.chat(user("#hello"), model="r8").json()["model"] == "r8"
        assert engine.generation.adapter.source == str(folder / "8")
        assert records(log, 1)[0]["model"] == "r8"
        assert server.metric("callgate_requests_total", model="r8", outcome="ok") == 1
        assert server.metric("callgate_model_failed", model="rmissing") == 1

        assert everyone.chat(user("#hello"), model=None).json()["model"] == "m"
        assert engine.generation.adapter is None
        assert base.chat(user("#hello"), model="r8").status_code == 404
        assert tuned.chat(user("#hello"), model="m").status_code == 404


@pytest.mark.parametrize(
    ("before", "after", "restarts", "max_rank"),
    [
        ([], [8], True, None),
        ([8], [8, 16], False, None),
        ([8], [8, "missing", 600], False, None),
        ([8], [8, 20], True, 32),
        ([8, 20], [8], False, 32),
        ([20], [], False, 32),
        ([], [], False, None),
    ],
)
def test_only_the_first_adapter_or_a_higher_rank_changes_the_version(
    folder, before, after, restarts, max_rank
):
    running = with_room_for_adapters(parse_model({"model": "a"} | listing(folder, *before)))
    edited = with_room_for_adapters(parse_model({"model": "a"} | listing(folder, *after)), running)
    assert (edited.version != running.version) == restarts
    assert edited.engine_args.get("max_lora_rank") == max_rank
    assert parse_model(edited.model_dump(mode="json")).version == edited.version


def test_files_that_are_written_again_are_another_adapter(tmp_path):
    write_adapter(tmp_path / "a")
    config = parse_model({"model": "a"} | listing(tmp_path, "a"))
    first = read_adapter(config.adapters[0], config)
    assert read_adapter(config.adapters[0], config) == first
    os.utime(tmp_path / "a/adapter_model.safetensors", (1, 1))
    assert read_adapter(config.adapters[0], config).adapter != first.adapter


def test_a_path_is_looked_up_beside_the_file(folder):
    (folder / "config").write_text("models: [{model: a, adapters: [{name: b, path: '8'}]}]")
    assert load_config(folder / "config").models[0].adapters[0].path == str(folder / "8")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"aliases": ["b"]}, "'b' is used more than once"),
        ({"engine_args": {"enable-lora": False}}, "while enable_lora is false"),
        ({"adapters": [{"name": "b", "pth": "c"}]}, "pth"),
    ],
)
def test_a_mistake_is_refused(keys, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_config({"models": [{"model": "a", "adapters": [{"name": "b", "path": "c"}]} | keys]})
