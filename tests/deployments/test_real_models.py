"""The official SDK against a real model, through the whole cluster."""

import json

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.models import GRANITE, SMOLLM
from tests.samples import WEATHER, user
from tests.servers import cluster, needs_vllm, wait_for

pytestmark = pytest.mark.slow

VLLM = ["--engine", "vllm", "--enforce-eager", "--max_model_len", "2K", "--enable-auto-tool-choice"]
FLAGS = {
    "transformers": ["--engine", "transformers"],
    "vllm": VLLM,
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


@needs_vllm
def test_a_dead_vllm_core_ends_its_streams_with_an_error_and_is_replaced():
    with cluster(SMOLLM, "--served-model-name", "m", *VLLM) as server:
        with server.stream(user("Hi"), ignore_eos=True) as stream:
            lines = filter(None, stream.iter_lines())
            next(lines), next(lines)
            [core] = server.descendants("VLLM::EngineCore")
            core.kill()
            *_, error, _ = lines
        assert json.loads(error.removeprefix("data: "))["error"]["code"] == "engine_unavailable"
        wait_for(lambda: server.chat(user("Hi"), max_tokens=1).status_code == 200, 240)
