"""Loading a configuration file: the spellings that it accepts, and its errors."""

import hashlib

import pytest

from callgate_router.config.loading import load_config
from callgate_router.core.errors import ConfigError

CLEAN = """\
models:
  - name: granite
    model: ibm-granite/granite-4.0-350m
    engine: vllm
    tensor_parallel_size: 2
    replicas: {min: 2, max: 2}
    engine_args: {max_model_len: 32768}
"""
WITHOUT_SIZE = CLEAN.replace("    tensor_parallel_size: 2\n", "")


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "callgate.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "callgate.yaml")

    return load


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("_", "-").replace("32768", "32K"), "utf-8"),
        (CLEAN.replace("{min: 2, max: 2}", "2") + "    aliases:\napi_keys:\n", "utf-8"),
        (WITHOUT_SIZE.replace("{max_", "{tensor_parallel_size: 2, max_"), "utf-8"),
    ],
)
def test_other_ways_to_save_or_type_a_file_mean_the_same(load, text, encoding):
    assert load(text, encoding) == load(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "models: Field required"),
        ("models: []", "models: name at least one model"),
        ("models: [a]", "models[0]: must be a mapping"),
        ("modles: []", "unknown key 'modles'; did you mean 'models'?"),
        (
            CLEAN.replace("replicas", "replica"),
            "models[0]: unknown key 'replica'; did you mean 'replicas'?",
        ),
        (
            CLEAN.replace("vllm", "vlm"),
            "models[0].engine: unknown engine 'vlm'; did you mean 'vllm'?",
        ),
        (CLEAN + "    tool_call_parser: hermez", "did you mean 'hermes'?"),
        (CLEAN.replace("min: 2", "min: 3"), "models[0].replicas: min (3) is above max (2)"),
        (CLEAN.replace("32768", "long"), "max_model_len is 'long'"),
        (
            CLEAN.replace("name: granite", "name: 3.10"),
            "models[0].name: must be text: put it in quotes",
        ),
        (CLEAN.replace("vllm", "replay"), "the replay engine and a replay file go together"),
        (CLEAN + "    engine: vllm", 'duplicate key "engine"'),
        (
            CLEAN + "  - {model: other, aliases: granite}",
            "the name 'granite' is used more than once",
        ),
        (CLEAN + "\tbad: tab", "line 8"),
        (CLEAN + "api_keys: [sha256:12]", "64 hexadecimal digits"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(ConfigError) as error:
        load(text)
    assert message in str(error.value)


def test_paths_are_relative_to_the_file(load, tmp_path):
    (tmp_path / "script.jsonl").touch()
    [model] = load("models: [{model: a/b, engine: replay, replay: script.jsonl}]").models
    assert (model.name, model.replay.name) == ("a/b", str(tmp_path / "script.jsonl"))


def test_keys_are_kept_only_as_digests(load):
    digest = "sha256:" + hashlib.sha256(b"secret").hexdigest()
    assert load(CLEAN + f"api_keys: [secret, '{digest}']").api_keys == (digest, digest)
