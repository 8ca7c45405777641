"""The official SDK against a real model, through the whole cluster."""

import json

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.clients import loops
from tests.models import GRANITE
from tests.samples import WEATHER, user
from tests.servers import cluster, needs_vllm, wait_for
from tests.tenants import access, records

pytestmark = pytest.mark.slow

VLLM = ["--engine", "vllm", "--enforce-eager", "--max_model_len", "2K", "--enable-auto-tool-choice"]
FLAGS = {
    "transformers": ["--engine", "transformers"],
    "vllm": [*VLLM, "--proxy"],
    "vllm-tp2": [*VLLM, "--tensor-parallel-size", "2", "--tool-call-parser", "hermes"],
}


@pytest.fixture(
    scope="module", params=[pytest.param(name, marks=[needs_vllm] if "vllm" in name else []) for name in FLAGS]
)
def server(request):
    with cluster(GRANITE, "--served-model-name", "m", "--api-key", "k", *FLAGS[request.param], key="k") as running:
        running.kind = request.param
        yield running


def test_a_tool_call_is_streamed_and_its_result_answered(server):
    messages = user("What is the weather in Paris?")
    asked = {"model": "m", "tools": [WEATHER], "temperature": 0, "max_tokens": 60}
    state = ChatCompletionStreamState()
    chunks = list(server.sdk.chat.completions.create(messages=messages, stream=True, **asked))
    for chunk in chunks:
        state.handle_chunk(chunk)
    [choice] = state.get_final_completion().choices
    [call] = choice.message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Paris"})
    assert choice.finish_reason == "tool_calls"
    assert len(chunks) > 5

    messages += [
        choice.message,
        {"role": "tool", "tool_call_id": call.id, "content": '{"celsius": 18, "sky": "sunny"}'},
    ]
    answer = server.sdk.chat.completions.create(messages=messages, **asked)
    assert "18" in answer.choices[0].message.content
    # vLLM's prefix cache holds the first turn, in blocks of 128 tokens.
    assert answer.usage.prompt_tokens_details.cached_tokens == (128 if "vllm" in server.kind else 0)
    assert bool(server.descendants("haproxy -")) == (server.kind == "vllm")
    assert len(server.descendants("VLLM::Worker_TP")) == (2 if server.kind == "vllm-tp2" else 0)


def test_logprobs_spell_the_reply(server):
    asked = {"model": "m", "temperature": 0, "max_tokens": 4}
    [chat] = server.sdk.chat.completions.create(messages=user("Hi"), logprobs=True, top_logprobs=2, **asked).choices
    assert b"".join(bytes(each.bytes) for each in chat.logprobs.content).decode() == chat.message.content
    assert [len(each.top_logprobs) for each in chat.logprobs.content] == [2] * 4
    [text] = server.sdk.completions.create(prompt="One, two, three,", logprobs=1, **asked).choices
    assert (text.text, text.logprobs.text_offset) == (" four, five,", [0, 5, 6, 11])
    assert text.logprobs.top_logprobs[0] == {" four": text.logprobs.token_logprobs[0]}


def test_seeded_choices_differ_from_each_other_and_repeat(server):
    asked = {"model": "m", "prompt": "A word:", "temperature": 2, "max_tokens": 4, "seed": -1, "n": 2}
    first, again = ([choice.text for choice in server.sdk.completions.create(**asked).choices] for _ in range(2))
    assert first == again
    assert first[0] != first[1]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Real vLLM, for two tenants."""
    folder = tmp_path_factory.mktemp("shared")
    arguments = {"enforce_eager": True, "max_model_len": 2048}
    model = {"name": "m", "model": GRANITE, "engine": "vllm", "engine_args": arguments}
    (folder / "config").write_text(json.dumps({"models": [model], "usage_log": "usage"} | access(a={}, b={})))
    with cluster("--config", folder / "config", key="a") as running:
        yield running, folder / "usage"


@needs_vllm
def test_the_prefix_cache_hits_within_a_tenant_and_misses_across(shared):
    def cached(key):
        reply = shared[0].with_key(key).chat(user("A secret of ours. " * 55), max_tokens=1).json()
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert [cached(key) for key in "aabb"] == [0, 256, 0, 256]


@needs_vllm
@pytest.mark.parametrize("loop", loops.SDKS)
def test_a_tool_loop_works_through_each_api(shared, loop):
    cities = []
    answer = loop(shared[0], "What is the weather in Paris?", lambda city: cities.append(city) or '{"celsius": 18}')
    assert (cities, "18" in answer) == (["Paris"], True)


@needs_vllm
def test_a_constrained_call_outlives_the_vllm_that_began_it(shared):
    server, log = shared
    asked = {"model": "m", "tools": [WEATHER], "tool_choice": "required", "temperature": 0, "max_tokens": 80}
    asked["messages"] = user("What is the weather in San Francisco de Campeche?")
    undisturbed = server.sdk.chat.completions.create(**asked)
    [core], state = server.descendants("VLLM::EngineCore"), ChatCompletionStreamState()
    for chunk in server.sdk.chat.completions.create(stream=True, stream_options={"include_usage": True}, **asked):
        state.handle_chunk(chunk)
        if core and "San" in chunk.model_dump_json():
            core = core.kill()
    resumed = state.get_final_completion()
    [expected], [call] = (each.choices[0].message.tool_calls for each in (undisturbed, resumed))
    assert (call.function.arguments, resumed.choices[0].finish_reason) == (expected.function.arguments, "tool_calls")
    assert resumed.usage.total_tokens == undisturbed.usage.total_tokens
    wait_for(lambda: len(records(log)[-1]["replicas"]) == 2, 5)
