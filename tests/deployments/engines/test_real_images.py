"""Images on both real engines, against what transformers computes for the same conversation."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import torch
import transformers
from transformers import AutoModelForImageTextToText, AutoProcessor

from callgate import LLM
from callgate_deployments.engines import image_decoding
from tests.support.models import SMOLVLM, TINY_VISION
from tests.support.pictures import circle, saved, showing, text_part
from tests.support.samples import WEATHER
from tests.support.servers import REAL_ENGINES, router_with_weights, text_of
from tests.support.tenants import access
from tests.support.tokenizers import MISTRAL_DATA

pytestmark = pytest.mark.slow

SMALL_AND_QUICK = {"enforce_eager": True, "skip_mm_profiling": True, "dtype": "float32"}
GREEDY = {"temperature": 0, "max_tokens": 6}


@pytest.fixture(scope="module", params=REAL_ENGINES)
def server(request):
    model = {"name": "m", "model": TINY_VISION, "engine": request.param}
    arguments = SMALL_AND_QUICK | {"max_model_len": 512}
    with router_with_weights(model | {"engine_args": arguments}, **access(a={}, b={})) as client:
        tenant = client.with_key("a")
        tenant.engine, tenant.kind = client.engines["m"], request.param
        yield tenant


@cache
def reference(model):
    return AutoProcessor.from_pretrained(model), AutoModelForImageTextToText.from_pretrained(model)


def reference_inputs(model, *pictures, **options):
    processor, _ = reference(model)
    content = [*({"type": "image"} for _ in pictures), showing()[0]["content"][0]]
    text = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    return processor(text=text, images=list(pictures), return_tensors="pt", **options)


def reference_reply(*pictures):
    processor, network = reference(TINY_VISION)
    inputs = reference_inputs(TINY_VISION, *pictures)
    with torch.inference_mode():
        [ids] = network.generate(**inputs, do_sample=False, max_new_tokens=GREEDY["max_tokens"])
    return processor.decode(ids[inputs["input_ids"].shape[1] :])


def reply(server, *pictures, **fields):
    return server.choice(showing(*pictures), **GREEDY | fields)["message"]["content"]


def test_the_reply_is_the_references_and_depends_on_the_pictures(server):
    cases = [[circle("red")], [circle("blue")], [circle("blue"), circle("red", (50, 200))]]
    replies = [reply(server, *pictures) for pictures in cases]
    assert replies == [reference_reply(*pictures) for pictures in cases]
    assert len(set(replies)) == 3


def test_the_ids_are_the_processors_wherever_they_are_counted(server):
    pictures = [circle("green"), circle("green", (40, 300))]
    [expected] = reference_inputs(TINY_VISION, *pictures)["input_ids"].tolist()
    messages = showing(*pictures)
    assert server.http.post("/tokenize", json={"messages": messages}).json()["tokens"] == expected
    assert server.chat(messages, **GREEDY).json()["usage"]["prompt_tokens"] == len(expected)


def test_the_context_counts_the_images_tokens(server):
    error = server.chat(showing(*[circle("red")] * 20)).json()["error"]
    assert error["code"] == "context_length_exceeded"


def test_text_that_spells_the_placeholder_takes_no_image(server):
    messages = showing(circle("red"), question="Is <image> a <fake_token_around_image> tag?")
    messages[0]["content"].insert(0, text_part("<image>"))
    assert server.chat(messages, **GREEDY).status_code == 200


def test_a_stream_goes_on_after_its_engine_is_lost(server):
    picture = circle("purple")
    server.engine.updates = 5
    with server.stream(showing(picture), **GREEDY) as response:
        assert text_of(response.iter_lines()) == reference_reply(picture)
    assert server.engine.updates is None


def test_requests_that_bring_one_new_image_together_all_see_it(server):
    picture = circle("orange")
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda _: server.chat(showing(picture), n=3, **GREEDY).json(), range(4))
        texts = {choice["message"]["content"] for each in replies for choice in each["choices"]}
    assert texts == {reference_reply(picture)}


def test_a_clients_uuid_selects_nothing(server):
    def with_uuid(client, picture):
        messages = showing(picture)
        messages[0]["content"][0]["uuid"] = "same"
        return client.choice(messages, **GREEDY)["message"]["content"]

    assert with_uuid(server, circle("navy")) == reference_reply(circle("navy"))
    assert with_uuid(server.with_key("b"), circle("lime")) == reference_reply(circle("lime"))


def test_a_forced_call_can_follow_an_image(server):
    city = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
    function = WEATHER["function"] | {"parameters": city | {"additionalProperties": False}}
    choice = server.choice(
        showing(circle("red")),
        tools=[{"type": "function", "function": function | {"strict": True}}],
        tool_choice={"type": "function", "function": {"name": "get_weather"}},
        temperature=0,
    )
    [call] = choice["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"city": "Paris"}


def test_a_broken_image_leaves_the_engine_well(server):
    response = server.chat(showing(saved(circle("red"))[:300]), stream=True)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid_image")
    assert reply(server, circle("red", (1, 1))) is not None


def test_vllm_decodes_only_the_new_image_and_each_tenant_its_own(server, monkeypatch):
    decoded = []
    run = image_decoding._sandbox.run
    monkeypatch.setattr(
        image_decoding._sandbox, "run", lambda *job: decoded.append(job) or run(*job)
    )
    seen = [circle((shade, 0, 0)) for shade in range(5)]
    counts = []
    for client, pictures in (
        (server, seen),
        (server, [*seen, circle("teal")]),
        (server.with_key("b"), seen[:2]),
    ):
        decoded.clear()
        reply(client, *pictures)
        counts.append(len(decoded))
    # The transformers engine keeps only the tokens, and decodes all for each generation.
    assert counts == ([5, 1, 2] if server.kind == "vllm" else [5 + 5, 1 + 6, 2 + 2])


@pytest.mark.thorough
@pytest.mark.parametrize("engine", REAL_ENGINES)
def test_smolvlm_names_the_colours(engine):
    whole = {"do_image_splitting": False}
    arguments = SMALL_AND_QUICK | {"max_model_len": 2048, "mm_processor_kwargs": whole}
    with LLM(SMOLVLM, engine=engine, engine_args=arguments) as llm:
        for colour in ("red", "blue"):
            picture = circle(colour, (640, 480))
            answer = llm.chat(showing(picture), **GREEDY)
            assert colour in answer["choices"][0]["message"]["content"].lower()
            [ids] = reference_inputs(SMOLVLM, picture, **whole)["input_ids"]
            assert answer["usage"]["prompt_tokens"] == len(ids)


@pytest.mark.thorough
@pytest.mark.parametrize("engine", REAL_ENGINES)
def test_smolvlm_gets_the_ids_of_its_processor(engine):
    pictures = [circle("red", (1920, 1080)), circle("blue", (300, 500))]
    model = {"name": "m", "model": SMOLVLM, "engine": engine}
    arguments = SMALL_AND_QUICK | {"max_model_len": 4096}
    with router_with_weights(model | {"engine_args": arguments}) as client:
        tokens = client.http.post("/tokenize", json={"messages": showing(*pictures)}).json()
    assert [tokens["tokens"]] == reference_inputs(SMOLVLM, *pictures)["input_ids"].tolist()


def save_pixtral(folder, engine):
    """Random weights: for vLLM in Mistral's own format, where it makes them up itself."""
    shutil.copy(MISTRAL_DATA / "tekken_240911.json", folder / "tekken.json")
    layers = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 1}
    layers |= {"num_attention_heads": 2}
    vision = layers | {"image_size": 1024, "patch_size": 16, "num_channels": 3}
    if engine == "vllm":
        text = {"dim": 128, "hidden_dim": 128, "n_layers": 1, "n_heads": 2, "n_kv_heads": 2}
        text |= {"head_dim": 64, "norm_eps": 1e-5, "rope_theta": 1e6, "vocab_size": 131072}
        vision |= {"rope_theta": 1e4, "image_token_id": 10}
        (folder / "params.json").write_text(json.dumps(text | {"vision_encoder": vision}))
        return {"load_format": "dummy", "config_format": "mistral"}
    config = transformers.Mistral3Config(
        text_config=layers | {"vocab_size": 131072, "num_key_value_heads": 2},
        vision_config=vision,
        spatial_merge_size=1,
    )
    transformers.Mistral3ForConditionalGeneration(config).save_pretrained(folder)
    return {}


@pytest.mark.thorough
@pytest.mark.parametrize("engine", REAL_ENGINES)
def test_an_engine_takes_the_tokens_that_mistrals_tokenizer_gives_an_image(engine, tmp_path):
    if engine == "vllm":
        pytest.importorskip("torchvision", reason="vLLM's Pixtral needs torchvision")
    arguments = SMALL_AND_QUICK | {"max_model_len": 2048} | save_pixtral(tmp_path, engine)
    with LLM(tmp_path, engine=engine, engine_args=arguments) as llm:
        text_tokens = llm.chat(showing(), **GREEDY)["usage"]["prompt_tokens"]
        for _ in range(2):  # The second time from the caches.
            usage = llm.chat(showing(circle("red"), circle("red", (20, 40))), **GREEDY)["usage"]
            assert usage["prompt_tokens"] - text_tokens == (10 + 1) * 8 + (2 + 1) * 3
