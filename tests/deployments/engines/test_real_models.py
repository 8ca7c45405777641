"""A real model on each real engine, through the whole cluster.

A cluster takes a minute to start, so all the tests that CI runs share one, which has both engines.
"""

import json
import re
from functools import partial

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.clients import loops
from tests.support.batches import batch_line, ended, results, submit
from tests.support.databases import inspect, total
from tests.support.models import GRANITE
from tests.support.rollouts import extensions, rollout
from tests.support.samples import TIME, WEATHER, tool, user
from tests.support.servers import HAS_VLLM, cluster, needs_vllm, wait_for
from tests.support.tenants import access, records

pytestmark = pytest.mark.slow

# The models of the shared cluster, which are named here for their engines.
ON_TRANSFORMERS, ON_VLLM = "on-transformers", "m"
each_engine = pytest.mark.parametrize(
    "model", [ON_TRANSFORMERS, pytest.param(ON_VLLM, marks=needs_vllm, id="on-vllm")]
)
# The flags of further clusters, which only `make thorough` starts.
VLLM = ["--engine", "vllm", "--enforce-eager", "--max_model_len", "2K", "--enable-auto-tool-choice"]
FURTHER_CLUSTERS = {
    "vllm-proxy": [*VLLM, "--proxy"],
    "vllm-tp2": [*VLLM, "--tensor-parallel-size", "2", "--tool-call-parser", "hermes"],
}
SLOTS = 4  # Of the model on vLLM.
QUESTION = user("What is the weather in Paris?")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The shared cluster. Its tenants are "a" and "b". Only the model on vLLM has switches on."""
    folder = tmp_path_factory.mktemp("shared")
    granite = {"model": GRANITE, "engine_args": {"enforce_eager": True, "max_model_len": 2048}}
    models = [granite | {"name": ON_TRANSFORMERS, "engine": "transformers"}]
    if HAS_VLLM:
        switches = {"strict_tools": True, "lower_max_tokens": True, "max_running_requests": SLOTS}
        models.append(granite | switches | {"name": ON_VLLM, "engine": "vllm"})
    config = {"models": models, "usage_log": "usage"} | access(a={}, b={"capture": True})
    (folder / "config").write_text(json.dumps(config))
    with cluster("--config", folder / "config", key="a") as running:
        running.usage_log = folder / "usage"
        yield running


@pytest.fixture(
    scope="module",
    params=[
        "transformers",
        *(
            pytest.param(kind, marks=[needs_vllm, pytest.mark.thorough])
            for kind in FURTHER_CLUSTERS
        ),
    ],
)
def server(request):
    """A cluster, with its `kind` and the name of the `model` to ask."""
    if request.param == "transformers":
        running = request.getfixturevalue("shared")
        running.kind, running.model = request.param, ON_TRANSFORMERS
        yield running
        return
    flags = ["--served-model-name", "m", "--api-key", "k", *FURTHER_CLUSTERS[request.param]]
    with cluster(GRANITE, *flags, key="k") as running:
        running.kind, running.model = request.param, "m"
        yield running


@needs_vllm
def test_a_batch_on_vllm_makes_way_for_a_request_which_can_be_inspected(shared):
    fields = {"max_tokens": 40, "ignore_eos": True, "temperature": 0}
    # The first trial of a grammar can take longer than the whole batch.
    shared.with_key("b").chat(QUESTION, tools=[WEATHER], max_tokens=1).raise_for_status()
    before = total(shared, "output_tokens", tenant="a")
    batch = submit(
        shared, [batch_line(number, "Count to 99.", **fields) for number in range(SLOTS)]
    )
    wait_for(lambda: shared.metric("callgate_time_between_tokens_seconds_count") >= SLOTS, 200)
    reply = shared.with_key("b").chat(QUESTION, tools=[WEATHER], temperature=0).json()
    assert shared.metric("callgate_preemptions_total") == 1

    answers = results(shared, ended(shared, batch, 300).output_file_id)
    bodies = [each["response"]["body"] for each in answers]
    assert [body["usage"]["completion_tokens"] for body in bodies] == [40] * SLOTS
    wait_for(lambda: total(shared, "output_tokens", tenant="a") == before + 40 * SLOTS)
    found = inspect(shared, reply["id"])
    assert (found["calls"], "Paris" in found["prompt"]) == (["valid"], True)
    assert found["output"].startswith("<tool_call>")
    wait_for(lambda: f"read the record and the capture of {found['id']!r}" in shared.log)


def test_a_tool_call_is_streamed_and_its_result_answered(server):
    messages = user("What is the weather in Paris?")
    fields = {"model": server.model, "tools": [WEATHER], "temperature": 0, "max_tokens": 60}
    state = ChatCompletionStreamState()
    chunks = list(server.sdk.chat.completions.create(messages=messages, stream=True, **fields))
    for chunk in chunks:
        state.handle_chunk(chunk)
    [choice] = state.get_final_completion().choices
    [call] = choice.message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == (
        "get_weather",
        {"city": "Paris"},
    )
    assert choice.finish_reason == "tool_calls"
    assert len(chunks) > 5

    messages += [
        choice.message,
        {"role": "tool", "tool_call_id": call.id, "content": '{"celsius": 18, "sky": "sunny"}'},
    ]
    answer = server.sdk.chat.completions.create(messages=messages, **fields)
    assert "18" in answer.choices[0].message.content
    # vLLM's prefix cache holds the first turn, in blocks of 128 tokens.
    assert answer.usage.prompt_tokens_details.cached_tokens == (128 if "vllm" in server.kind else 0)
    assert bool(server.descendants("haproxy -")) == (server.kind == "vllm-proxy")
    assert len(server.descendants("VLLM::Worker_TP")) == (2 if server.kind == "vllm-tp2" else 0)


def test_logprobs_spell_the_reply(server):
    fields = {"model": server.model, "temperature": 0, "max_tokens": 4}
    [chat] = server.sdk.chat.completions.create(
        messages=user("Hi"), logprobs=True, top_logprobs=2, **fields
    ).choices
    assert (
        b"".join(bytes(each.bytes) for each in chat.logprobs.content).decode()
        == chat.message.content
    )
    assert [len(each.top_logprobs) for each in chat.logprobs.content] == [2] * 4
    [text] = server.sdk.completions.create(prompt="One, two, three,", logprobs=1, **fields).choices
    assert (text.text, text.logprobs.text_offset) == (" four, five,", [0, 5, 6, 11])
    assert text.logprobs.top_logprobs[0] == {" four": text.logprobs.token_logprobs[0]}


def test_seeded_choices_differ_from_each_other_and_repeat(server):
    fields = {
        "model": server.model,
        "prompt": "A word:",
        "temperature": 2,
        "max_tokens": 4,
        "seed": -1,
        "n": 2,
    }
    first, again = (
        [choice.text for choice in server.sdk.completions.create(**fields).choices]
        for _ in range(2)
    )
    assert first == again
    assert first[0] != first[1]


def greedy_reply(server, model, messages, **fields):
    """The content, the calls and the finish reason of a reply."""
    choice = server.choice(messages, model=model, **{"temperature": 0, "max_tokens": 70} | fields)
    functions = [call["function"] for call in choice["message"].get("tool_calls", [])]
    calls = [(function["name"], json.loads(function["arguments"])) for function in functions]
    return choice["message"]["content"], calls, choice["finish_reason"]


@pytest.fixture
def reply(shared, model):
    return partial(greedy_reply, shared, model)


@each_engine
def test_tool_choice_overrules_the_model(reply):
    tools, paris = [WEATHER, TIME], [("get_weather", {"city": "Paris"})]
    assert reply(QUESTION, tools=tools) == (None, paris, "tool_calls")
    named = {"type": "function", "function": {"name": "get_time"}}
    assert reply(QUESTION, tools=tools, tool_choice=named) == (None, [("get_time", {})], "stop")
    content, calls, _ = reply(QUESTION, tools=tools, tool_choice="none", max_tokens=8)
    assert (calls, "<tool_call>" in content) == ([], False)
    assert reply(user("Say hello."), tools=tools, max_tokens=8)[1] == []
    assert reply(user("Say hello."), tools=tools, tool_choice="required")[2] == "tool_calls"


@each_engine
def test_a_strict_tool_keeps_its_schema_under_auto(reply):
    coded = tool("get_weather", ["city"], city={"type": "string", "pattern": "^[A-Z]{3}-[0-9]$"})
    coded["function"]["strict"] = True
    _, [(_, arguments)], finish = reply(QUESTION, tools=[coded])
    assert re.fullmatch("[A-Z]{3}-[0-9]", arguments["city"])
    assert finish == "tool_calls"


@needs_vllm
def test_strict_tools_holds_a_tool_that_the_client_did_not_make_strict(shared):
    coded = tool("get_weather", ["city"], city={"type": "string", "pattern": "^[A-Z]{3}-[0-9]$"})
    tools = [coded, tool("get_time", zone={"type": "an invalid type"})]

    def city(model):
        _, [(_, arguments)], finish = greedy_reply(shared, model, QUESTION, tools=tools)
        assert finish == "tool_calls"
        return arguments["city"]

    assert city(ON_TRANSFORMERS) == "Paris"
    assert re.fullmatch("[A-Z]{3}-[0-9]", city(ON_VLLM))


@needs_vllm
def test_vllm_gets_a_max_tokens_that_fits(shared):
    content, _, finish = greedy_reply(shared, ON_VLLM, user("What is 2 + 2?"), max_tokens=32_000)
    assert ("4" in content, finish) == (True, "stop")
    assert shared.chat(QUESTION, model=ON_TRANSFORMERS, max_tokens=32_000).status_code == 400


@each_engine
def test_an_answer_has_the_shape_asked_for_or_is_a_call(shared, model, reply):
    schema = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
    shape = {
        "type": "json_schema",
        "json_schema": {"name": "answer", "schema": schema, "strict": True},
    }
    assert json.loads(reply(user("What is 2 + 2?"), response_format=shape)[0]) == {"sum": 4}
    assert reply(QUESTION, tools=[WEATHER], response_format=shape)[2] == "tool_calls"
    assert reply(QUESTION, structured_outputs={"choice": ["wet", "dry"]})[0] in ("wet", "dry")
    completion = shared.sdk.completions.create(
        model=model,
        prompt="The year is",
        temperature=0,
        extra_body={"structured_outputs": {"regex": " 1[0-9]{3}"}},
    )
    assert re.fullmatch(" 1[0-9]{3}", completion.choices[0].text)


@each_engine
def test_a_grammar_that_does_not_compile_is_refused(shared, model):
    broken = {"grammar": "root ::= missing"}
    response = shared.chat(QUESTION, model=model, structured_outputs=broken)
    error = response.json()["error"]
    assert (response.status_code, error["param"]) == (400, "structured_outputs.grammar")
    assert "missing" in error["message"]


@needs_vllm
def test_a_grammar_that_would_crash_vllm_never_reaches_it(shared):
    cores = shared.descendants("VLLM::EngineCore")
    pattern = "(" * 50_000 + "a" + ")" * 50_000
    element = {"type": "json_schema", "json_schema": {"type": "string", "pattern": pattern}}
    response_format = {"type": "structural_tag", "format": element}
    assert shared.chat(QUESTION, response_format=response_format).status_code == 400
    assert shared.chat(QUESTION, max_tokens=1).status_code == 200
    assert shared.descendants("VLLM::EngineCore") == cores != []


@needs_vllm
def test_the_prefix_cache_hits_within_a_tenant_and_misses_across(shared):
    def cached(key):
        response = shared.with_key(key).chat(user("A secret of ours. " * 55), max_tokens=1)
        return response.json()["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert [cached(key) for key in "aabb"] == [0, 256, 0, 256]


@needs_vllm
@pytest.mark.parametrize("loop", loops.SDKS)
def test_a_tool_loop_works_through_each_api(shared, loop):
    cities = []

    def get_weather(city):
        cities.append(city)
        return '{"celsius": 18}'

    answer = loop(shared, "What is the weather in Paris?", get_weather)
    assert (cities, "18" in answer) == (["Paris"], True)


@needs_vllm
def test_a_tool_loop_with_exact_history_is_one_sequence(shared):
    steps = rollout(shared, seed=0, turns=2, exact_history=True, max_tokens=30, top_k=1)
    assert (steps[0].has_calls, extensions(steps)) == (True, [True])


@needs_vllm
@pytest.mark.thorough
def test_a_constrained_call_outlives_the_vllm_that_began_it(shared):
    fields = {
        "model": "m",
        "tools": [WEATHER],
        "tool_choice": "required",
        "temperature": 0,
        "max_tokens": 80,
    }
    fields["messages"] = user("What is the weather in San Francisco de Campeche?")
    undisturbed = shared.sdk.chat.completions.create(**fields)
    [core], state = shared.descendants("VLLM::EngineCore"), ChatCompletionStreamState()
    for chunk in shared.sdk.chat.completions.create(
        stream=True, stream_options={"include_usage": True}, **fields
    ):
        state.handle_chunk(chunk)
        if core and "San" in chunk.model_dump_json():
            core = core.kill()
    resumed = state.get_final_completion()
    [expected], [call] = (each.choices[0].message.tool_calls for each in (undisturbed, resumed))
    assert (call.function.arguments, resumed.choices[0].finish_reason) == (
        expected.function.arguments,
        "tool_calls",
    )
    assert resumed.usage.total_tokens == undisturbed.usage.total_tokens
    wait_for(lambda: len(records(shared.usage_log)[-1]["replicas"]) == 2)
