"""Real engines hold a model with one of Mistral's tokenizers to a grammar."""

import json
import shutil

import pytest

import callgate
from tests.support import tokenizers
from tests.support.samples import tool, user
from tests.support.servers import needs_vllm

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("engine", ["transformers", pytest.param("vllm", marks=needs_vllm)])
@pytest.mark.parametrize(
    ("file", "name"),
    [
        pytest.param(tokenizers.MISTRAL_V3, "tokenizer.model.v3", marks=pytest.mark.thorough),
        ("tekken_240718.json", "tekken.json"),
    ],
)
def test_mistrals_ids_and_grammar_reach_an_engine(tmp_path, engine, file, name):
    """The weights are random, so only the grammar can make the reply a call."""
    import torch
    from transformers import MistralConfig, MistralForCausalLM

    (tmp_path / "tokenizer").mkdir()
    shutil.copy(tokenizers.MISTRAL_DATA / file, tmp_path / "tokenizer" / name)
    sizes = {
        "hidden_size": 128,
        "intermediate_size": 128,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
    }
    torch.manual_seed(0)
    config = MistralConfig(
        vocab_size=131072 if "tekken" in name else 32768, num_hidden_layers=1, **sizes
    )
    MistralForCausalLM(config).save_pretrained(tmp_path / "weights")
    pick = tool("pick", ["unit"], unit={"enum": ["°C", "°F"]})
    with callgate.LLM(
        tmp_path / "weights",
        tokenizer=tmp_path / "tokenizer",
        engine=engine,
        engine_args={"max_model_len": 2048, "enforce_eager": True},
    ) as llm:
        [choice] = llm.chat(
            user("What is the weather in Paris?"),
            tools=[pick],
            tool_choice="required",
            parallel_tool_calls=False,
            temperature=0,
            max_tokens=400,
        )["choices"]
    [call] = choice["message"]["tool_calls"]
    assert call["function"]["name"] == "pick"
    assert json.loads(call["function"]["arguments"]) in ({"unit": "°C"}, {"unit": "°F"})
    assert choice["finish_reason"] == "tool_calls"
