"""Adapters on real vLLM, against transformers with the same weights merged in."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from transformers import AutoModelForImageTextToText, AutoTokenizer

from tests.support.adapters import MODULES, write_adapter
from tests.support.models import TINY_VISION
from tests.support.servers import needs_vllm, router_with_weights

pytestmark = [pytest.mark.slow, needs_vllm]

PROMPT = "The quick brown fox jumps over the lazy dog, and"
GOOD = ["first", "second", "third", "fourth"]
UNFIT = {
    "narrow": ({"size": 64}, "it is for another model"),
    "wide": ({"size": 256}, "it is for another model"),
    "deep": ({"modules": [MODULES[0].replace(".0.", ".9.")]}, "which the model does not have"),
    "foreign": ({"modules": ["transformer.h.0.attn.c_attn"]}, "c_attn"),
    "high": ({"rank": 32}, "max_lora_rank"),
    "dora": ({"use_dora": True}, "DoRA"),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """vLLM keeps only two adapters, so that it must drop and load them."""
    folder = tmp_path_factory.mktemp("adapters")
    changes = {name: write_adapter(folder / name, seed) for seed, name in enumerate(GOOD)}
    for name, (options, _) in UNFIT.items():
        write_adapter(folder / name, **options)
    write_adapter(folder / "unused")
    write_adapter(folder / "damaged")
    (folder / "damaged/adapter_model.safetensors").write_bytes(b"not weights")
    names = [*GOOD, *UNFIT, "unused", "damaged", "missing"]
    arguments = {"enforce_eager": True, "skip_mm_profiling": True, "dtype": "bfloat16"}
    model = {
        "name": "m",
        "model": TINY_VISION,
        "engine": "vllm",
        "engine_args": arguments | {"max_model_len": 256, "max_cpu_loras": 2},
        "adapters": [{"name": name, "path": str(folder / name)} for name in names],
    }
    with router_with_weights(model) as client:
        client.folder, client.changes = folder, changes | {"m": {}}
        yield client


def assert_is_as_if_merged(server, name):
    """The logprobs of a greedy reply are those of the merged weights, to bfloat16's precision."""
    fields = {"temperature": 0, "max_tokens": 3, "logprobs": 0}
    logprobs = (
        server.sdk.completions.create(model=name, prompt=PROMPT, **fields).choices[0].logprobs
    )
    tokenizer = AutoTokenizer.from_pretrained(TINY_VISION)
    ids = [tokenizer.encode(token)[0] for token in logprobs.tokens]
    network = AutoModelForImageTextToText.from_pretrained(TINY_VISION)
    with torch.inference_mode():
        for module, change in server.changes[name].items():
            network.get_submodule(module).weight.add_(torch.tensor(change))
        logits = network(torch.tensor([tokenizer.encode(PROMPT) + ids])).logits[0, -4:-1]
    expected = logits.log_softmax(-1)
    assert logprobs.token_logprobs == pytest.approx(expected[range(3), ids].tolist(), abs=0.3)
    assert logprobs.token_logprobs == pytest.approx(expected.amax(-1).tolist(), abs=0.3)


def first_token(server, name):
    reply = server.sdk.completions.create(model=name, prompt=PROMPT, temperature=0, max_tokens=1)
    return reply.choices[0].text


@pytest.mark.parametrize("name", ["m", *GOOD])
def test_the_output_is_that_of_the_merged_weights(server, name):
    assert_is_as_if_merged(server, name)


def test_more_adapters_than_fit_in_memory_give_together_what_each_gives_alone(server):
    names = ["m", *GOOD]
    alone = [first_token(server, name) for name in names]
    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(lambda name: first_token(server, name), names * 4)) == alone * 4
    assert len(set(alone)) > 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *((name, cause) for name, (_, cause) in UNFIT.items()),
        ("missing", "there is no folder"),
        ("damaged", "header"),
    ],
)
def test_an_unfit_adapter_fails_alone_with_its_cause(server, name, cause):
    response = server.http.post(
        "/v1/completions", json={"model": name, "prompt": "a", "stream": True}
    )
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (503, "adapter_failed")
    assert cause in error["message"]
    assert first_token(server, "first")


def test_a_deleted_folder_never_stops_the_engine(server):
    before = first_token(server, "fourth")
    shutil.rmtree(server.folder / "fourth")
    assert first_token(server, "fourth") == before
    for name in ("first", "unused"):  # Only loading one drops others, and "unused" must be loaded.
        first_token(server, name)
    response = server.http.post("/v1/completions", json={"model": "fourth", "prompt": "a"})
    assert response.json()["error"]["code"] == "adapter_failed"
    assert_is_as_if_merged(server, "first")
