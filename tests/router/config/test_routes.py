"""The keys of `routes`, and the catalog in which models and routes reach the routers."""

import json
import re

import pytest

from callgate_router.config.catalog import ModelEntry, as_catalog_keys, parse_catalog
from callgate_router.config.loading import parse_config, parse_model
from callgate_router.core.errors import ConfigError

MODELS = [{"model": "a", "aliases": ["alias"]}, {"model": "b"}]


def route(name, *targets, **keys):
    return {"name": name, "targets": list(targets)} | keys


@pytest.mark.parametrize(
    ("routes", "cause"),
    [
        ([route("r", "aliaz")], "unknown model 'aliaz'; did you mean 'alias'"),
        ([route("r", "a", fallbacks=["c"])], "unknown model 'c'"),
        ([route("alias", "b")], "'alias' is used more than once"),
        ([route("r", "a"), route("r", "b")], "'r' is used more than once"),
        ([route("r", "r")], "cycle: r -> r"),
        ([route("r", "s"), route("s", "a", fallbacks=["r"])], "cycle: r -> s -> r"),
        ([route("r")], "a weight above 0"),
        ([route("r", {"model": "a", "weight": 0})], "a weight above 0"),
        ([route("r", {"model": "a", "weight": -1})], "weight"),
        ([route("r", "a", "a")], "a target more than once"),
    ],
)
def test_a_mistake_in_a_route_is_named(routes, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)):
        parse_config({"models": MODELS, "routes": routes})


def test_a_model_reaches_a_router_as_it_was_read(tmp_path):
    template = tmp_path / "chat_template.json"
    template.write_text(json.dumps({"chat_template": "{{ messages }}"}))
    arguments = {"max-model-len": "2K", "max_num_seqs": 8, "hf_overrides": {"a": None}}
    keys = {"chat_template": str(template), "engine_args": arguments, "env_vars": {"A": True}}
    model = parse_model(MODELS[0] | keys | {"replicas": {"min": 0}})
    sent = json.dumps({"models": [as_catalog_keys(ModelEntry(model.names, model))]})
    template.unlink()
    [entry] = parse_catalog(json.loads(sent)).entries()
    assert (entry.config, entry.config.version) == (model, model.version)


def test_a_mistake_in_one_model_of_a_catalog_is_only_that_models():
    catalog = parse_catalog({"models": [MODELS[0] | {"replicas": -1}, MODELS[1]]})
    broken, good = catalog.entries()
    assert (broken.names, broken.config, "replicas" in broken.problem) == (
        ("a", "alias"),
        None,
        True,
    )
    assert (good.config.model, good.problem) == ("b", None)


@pytest.mark.parametrize(
    ("change", "restarts_engines"),
    [
        ({"aliases": ["other"]}, False),
        ({"chat_template": "{{ messages }}"}, False),
        ({"engine_args": {"tool-call-parser": "hermes"}}, False),
        ({"replicas": {"min": 2, "max": 5}}, False),
        ({"revision": "v2"}, True),
        ({"tokenizer": "other"}, True),
        ({"engine_args": {"max_model_len": 100}}, True),
        ({"env_vars": {"A": "1"}}, True),
    ],
)
def test_the_version_is_what_an_engine_fixes_at_its_start(change, restarts_engines):
    before, after = parse_model(MODELS[0]), parse_model(MODELS[0] | change)
    assert (before.version != after.version) == restarts_engines
