"""Real engines hold a real model to what a request demands."""

import json
import re
import shutil

import pytest

import callgate
from tests import tokenizers
from tests.models import GRANITE
from tests.samples import TIME, WEATHER, tool, user
from tests.servers import needs_vllm

pytestmark = pytest.mark.slow
ENGINES = ["transformers", pytest.param("vllm", marks=needs_vllm)]
VLLM = {"max_model_len": 2048, "enforce_eager": True}
ASK = user("What is the weather in Paris?")


@pytest.fixture(scope="module", params=ENGINES)
def llm(request):
    with callgate.LLM(GRANITE, engine=request.param, engine_args=VLLM) as loaded:
        yield loaded


def reply(llm, messages, **fields):
    [choice] = llm.chat(messages, **{"temperature": 0, "max_tokens": 70} | fields)["choices"]
    calls = [call["function"] for call in choice["message"].get("tool_calls", [])]
    return (
        choice["message"]["content"],
        [(call["name"], json.loads(call["arguments"])) for call in calls],
        choice["finish_reason"],
    )


def test_tool_choice_overrules_the_model(llm):
    tools, paris = [WEATHER, TIME], [("get_weather", {"city": "Paris"})]
    assert reply(llm, ASK, tools=tools) == (None, paris, "tool_calls")
    named = {"type": "function", "function": {"name": "get_time"}}
    assert reply(llm, ASK, tools=tools, tool_choice=named) == (None, [("get_time", {})], "stop")
    content, calls, _ = reply(llm, ASK, tools=tools, tool_choice="none", max_tokens=8)
    assert (calls, "<tool_call>" in content) == ([], False)
    assert reply(llm, user("Say hello."), tools=tools, max_tokens=8)[1] == []
    assert reply(llm, user("Say hello."), tools=tools, tool_choice="required")[2] == "tool_calls"


def test_a_strict_tool_keeps_its_schema_under_auto(llm):
    coded = tool("get_weather", ["city"], city={"type": "string", "pattern": "^[A-Z]{3}-[0-9]$"})
    coded["function"]["strict"] = True
    _, [(_, arguments)], finish = reply(llm, ASK, tools=[coded])
    assert re.fullmatch("[A-Z]{3}-[0-9]", arguments["city"])
    assert finish == "tool_calls"


def test_an_answer_has_the_shape_asked_for_or_is_a_call(llm):
    schema = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
    shape = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": True}}
    assert json.loads(reply(llm, user("What is 2 + 2?"), response_format=shape)[0]) == {"sum": 4}
    assert reply(llm, ASK, tools=[WEATHER], response_format=shape)[2] == "tool_calls"
    assert reply(llm, ASK, structured_outputs={"choice": ["wet", "dry"]})[0] in ("wet", "dry")
    completion = llm.complete("The year is", structured_outputs={"regex": " 1[0-9]{3}"}, temperature=0)
    assert re.fullmatch(" 1[0-9]{3}", completion["choices"][0]["text"])


def test_a_grammar_that_does_not_compile_is_refused(llm):
    with pytest.raises(callgate.RequestError) as error:
        llm.chat(ASK, structured_outputs={"grammar": "root ::= missing"})
    assert (error.value.status, error.value.param) == (400, "structured_outputs.grammar")
    assert "missing" in error.value.message


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("file", "name"), [(tokenizers.MISTRAL_V3, "tokenizer.model.v3"), ("tekken_240718.json", "tekken.json")]
)
def test_mistrals_ids_and_grammar_reach_an_engine(tmp_path, engine, file, name):
    """The weights are random and apart from the tokenizer, so only the grammar can make this a call."""
    import torch
    from transformers import MistralConfig, MistralForCausalLM

    (tmp_path / "tokenizer").mkdir()
    shutil.copy(tokenizers.MISTRAL_DATA / file, tmp_path / "tokenizer" / name)
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 2}
    torch.manual_seed(0)
    config = MistralConfig(vocab_size=131072 if "tekken" in name else 32768, num_hidden_layers=1, **sizes)
    MistralForCausalLM(config).save_pretrained(tmp_path / "weights")
    pick = tool("pick", ["unit"], unit={"enum": ["°C", "°F"]})
    with callgate.LLM(tmp_path / "weights", tokenizer=tmp_path / "tokenizer", engine=engine, engine_args=VLLM) as llm:
        _, calls, finish = reply(
            llm, ASK, tools=[pick], tool_choice="required", parallel_tool_calls=False, max_tokens=400
        )
    assert calls in ([("pick", {"unit": "°C"})], [("pick", {"unit": "°F"})])
    assert finish == "tool_calls"
