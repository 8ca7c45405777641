"""A checkpoint's context length, its defaults for sampling, and the commit that is loaded."""

import json
import shutil

import msgspec
import pytest
from huggingface_hub import constants

from callgate_router.config.schema import ModelConfig
from callgate_router.core.engine import Sampling
from callgate_router.core.errors import ConfigError
from callgate_router.models.checkpoint import Checkpoint
from callgate_router.models.files import locate
from callgate_router.models.revisions import pin_revisions
from tests.support.models import DISTILGPT2, GRANITE, SMALL
from tests.support.servers import needs_vllm

LINEAR = {"rope_type": "linear", "factor": 8.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
LONG = {"type": "longrope", "short_factor": [1.0] * 48, "long_factor": [2.0] * 48}
GEMMA = {"model_type": "gemma3_text", "rope_scaling": LINEAR, "sliding_window": 1024}
LLAMA = {"model_type": "llama", "max_position_embeddings": 4096}
QWEN = {"model_type": "qwen3", "max_position_embeddings": 40960}
# Each case is a config.json, the engine arguments, and the length that follows.
LENGTHS = {
    "Gemma 3 as shipped": ({"model_type": "gemma3", "text_config": GEMMA}, {}, 131072),
    "Gemma 3 saved again": (
        {"model_type": "gemma3", "text_config": GEMMA | {"max_position_embeddings": 131072}},
        {},
        131072,
    ),
    "linear scaling": (LLAMA | {"rope_scaling": LINEAR}, {}, 32768),
    "the old key for the kind": (
        LLAMA | {"rope_scaling": {"type": "dynamic", "factor": 2.0}},
        {},
        8192,
    ),
    "YaRN": (QWEN | {"rope_scaling": YARN}, {}, 40960),
    "LongRoPE": (
        {
            "model_type": "phi3",
            "max_position_embeddings": 131072,
            "original_max_position_embeddings": 4096,
            "rope_scaling": LONG,
        },
        {},
        4096,
    ),
    "a default of the class": ({"model_type": "gpt2"}, {}, 1024),
    "no length at all": ({"model_type": "bloom"}, {}, 2048),
    "model_max_length": (
        {"model_type": "cohere", "max_position_embeddings": 8192, "model_max_length": 131072},
        {},
        131072,
    ),
    "a section that the outer model does not bound": (
        {"model_type": "llava", "max_position_embeddings": 77, "text_config": LLAMA},
        {},
        4096,
    ),
    "an override": (
        QWEN,
        {"hf_overrides": {"max_position_embeddings": 131072, "rope_parameters": YARN}},
        131072,
    ),
    "an override within a section": (
        {"model_type": "llava", "text_config": LLAMA},
        {"hf_overrides": {"text_config": {"rope_parameters": LINEAR}}},
        32768,
    ),
    "no sliding window": (
        {"model_type": "mistral", "sliding_window": 4096},
        {"disable_sliding_window": True},
        4096,
    ),
    "auto": (LLAMA, {"max_model_len": "auto"}, 4096),
}


def saved(folder, settings):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(settings))
    return str(folder)


@pytest.mark.parametrize(("settings", "engine_args", "length"), LENGTHS.values(), ids=LENGTHS)
def test_the_context_length_is_derived(tmp_path, settings, engine_args, length):
    config = ModelConfig(model=saved(tmp_path, settings), engine_args=engine_args)
    assert Checkpoint(config).context_length == length


@needs_vllm
@pytest.mark.slow
def test_vllm_derives_the_same_lengths(tmp_path):
    import vllm.config

    derived = {}
    for name, (settings, engine_args, _) in LENGTHS.items():
        # vLLM takes seconds to inspect each architecture, and the length does not depend on it.
        folder = saved(tmp_path / name, settings | {"architectures": ["LlamaForCausalLM"]})
        config = vllm.config.ModelConfig(folder, **engine_args | {"max_model_len": None})
        derived[name] = config.max_model_len
    assert derived == {name: length for name, (_, _, length) in LENGTHS.items()}


every_source = pytest.mark.parametrize("source", ["checkpoint", "other folder", "override"])


def checkpoint_with_defaults(folder, source, settings):
    """Return a checkpoint that has `settings` in this source, and the source's name in errors."""
    model = saved(folder / "model", LLAMA)
    if source == "override":
        config = ModelConfig(model=model, engine_args={"override_generation_config": settings})
        return Checkpoint(config), "override_generation_config"
    file = (folder / "model" if source == "checkpoint" else folder) / "generation_config.json"
    file.write_text(json.dumps(settings))
    engine_args = {} if source == "checkpoint" else {"generation_config": str(folder)}
    return Checkpoint(ModelConfig(model=model, engine_args=engine_args)), str(file)


@every_source
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"top_k": 20.0}, Sampling(top_k=20)),
        ({"top_k": "20", "max_new_tokens": 512.0}, Sampling(top_k=20, max_tokens=512)),
        ({"temperature": "0.5", "top_p": 1, "min_p": None}, Sampling(temperature=0.5)),
    ],
)
def test_sampling_defaults_get_the_types_that_an_engine_decodes(
    tmp_path, source, settings, expected
):
    checkpoint, _ = checkpoint_with_defaults(tmp_path, source, settings)
    sent = msgspec.msgpack.encode(Sampling(**checkpoint.sampling_defaults))
    assert msgspec.msgpack.decode(sent, type=Sampling) == expected


@every_source
@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("top_k", 2.5, "a whole number"),
        ("top_k", "many", "a whole number"),
        ("top_k", 2**64, "a whole number"),
        ("max_new_tokens", True, "a whole number"),
        ("temperature", [1], "a number"),
        ("top_p", "nan", "a number"),
    ],
)
def test_a_sampling_default_that_cannot_be_used_is_named(tmp_path, source, key, value, expected):
    checkpoint, name = checkpoint_with_defaults(tmp_path, source, {key: value})
    with pytest.raises(ConfigError) as raised:
        _ = checkpoint.sampling_defaults
    assert str(raised.value) == f"{key} in {name} must be {expected}, not {value!r}"


def test_an_override_replaces_or_removes_a_default_that_cannot_be_used(tmp_path):
    (tmp_path / "generation_config.json").write_text('{"top_k": "many", "top_p": "most"}')
    engine_args = {"override_generation_config": {"top_k": 5, "top_p": None}}
    checkpoint = Checkpoint(ModelConfig(model=str(tmp_path), engine_args=engine_args))
    assert checkpoint.sampling_defaults == {"top_k": 5}


def test_a_branch_that_moves_does_not_change_a_pinned_model(tmp_path, monkeypatch):
    original = locate(SMALL, None)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--org--m"
    (repository / "refs").mkdir(parents=True)

    def publish(commit, length):
        snapshot = repository / "snapshots" / commit
        shutil.copytree(original, snapshot, ignore=shutil.ignore_patterns("*.safetensors"))
        saved(snapshot, LLAMA | {"max_position_embeddings": length})
        (repository / "refs" / "main").write_text(commit)

    publish("a" * 40, 1000)
    unpinned = ModelConfig(model="org/m")
    pinned = pin_revisions(unpinned)
    publish("b" * 40, 2000)
    assert (pinned.revision, pin_revisions(pinned)) == ("a" * 40, pinned)
    assert Checkpoint(pinned).context_length == 1000
    assert Checkpoint(unpinned).context_length == 2000


def test_a_tokenizer_from_another_repository_gets_its_own_commit():
    model = pin_revisions(ModelConfig(model=DISTILGPT2, tokenizer=GRANITE))
    commits = [locate(name, None).name for name in (DISTILGPT2, GRANITE)]
    assert [model.revision, model.engine_args["tokenizer_revision"]] == commits
