"""Prompts as a server builds them, and the model's defaults for sampling."""

import json
import shutil

import pytest
from transformers import AutoTokenizer

from callgate_router.core.request import RawPrompt, Request
from tests.support import tokenizers
from tests.support.models import GRANITE, SMALL
from tests.support.samples import TOOLS, user
from tests.support.servers import build_choices, router


def history(arguments, content):
    call = {
        "id": "call_1",
        "type": "function",
        "function": {"name": "get_weather", "arguments": arguments},
    }
    return [
        *user("Weather in <Tromsø> & around?"),
        {"role": "assistant", "content": content, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": "4 °C"},
    ]


def prompt(server, messages, **fields):
    ids = server.http.post("/tokenize", json={"messages": messages, **fields}).json()["tokens"]
    return server.http.post("/detokenize", json={"tokens": ids}).json()["prompt"]


@pytest.mark.parametrize(
    ("sent", "meant"),
    [('{"city":"Troms\\u00f8"}', {"city": "Tromsø"}), ("", {}), ('{"city": "Tro', {})],
)
def test_a_tool_conversation_gets_the_ids_that_transformers_gives(server, sent, meant):
    expected = AutoTokenizer.from_pretrained(GRANITE).apply_chat_template(
        history(meant, ""), tools=TOOLS, add_generation_prompt=True, return_dict=False
    )
    body = {"messages": history(sent, None), "tools": TOOLS}
    reply = server.http.post("/tokenize", json=body).json()
    assert (reply["tokens"], reply["count"]) == (expected, len(expected))


def test_how_a_prompt_ends(server):
    begun = [*user([{"type": "text", "text": "Hi"}]), {"role": "assistant", "content": "Well, "}]
    asking = prompt(server, begun[:1])
    assert asking.endswith("Hi<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|>")
    assert prompt(server, begun[:1], add_generation_prompt=False).endswith("Hi<|end_of_text|>\n")
    continued = prompt(server, begun, continue_final_message=True)
    assert continued.endswith("assistant<|end_of_role|>Well, ")


def test_the_operators_template_gets_the_clients_variables(replayed, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text(
        "\ufeff{{ raise_exception('No.') if refuse }}{{ tone }} {{ reasoning_effort }}\r\n"
    )
    keys = {"chat_template": str(template), "default_chat_template_kwargs": {"tone": "dry"}}
    with router(replayed | keys) as server:
        assert prompt(server, user("Hi"), reasoning_effort="low") == "dry low"
        assert prompt(server, user("Hi"), chat_template_kwargs={"tone": "warm"}) == "warm "
        refusal = server.chat(user("Hi"), chat_template_kwargs={"refuse": True})
        assert (refusal.status_code, refusal.json()["error"]["message"][-3:]) == (400, "No.")


def test_a_model_without_tools_refuses_them_and_still_chats(replayed):
    with router(replayed | {"model": SMALL}) as server:
        assert server.chat(user("#hello"), tools=TOOLS).json()["error"]["param"] == "tools"
        assert server.choice(user("#unicode"))["message"]["content"] == "東京 🌧️ 𝄞 café"


@pytest.mark.parametrize(
    ("engine_args", "asked", "expected"),
    [
        ({}, {}, (0.3, 7, 50)),
        ({}, {"temperature": 0, "max_tokens": 99}, (0, 7, 99)),
        ({"generation_config": "vllm"}, {}, (1, 0, None)),
        ({"override_generation_config": {"top_k": 2}, "max_model_len": 20}, {}, (0.3, 2, None)),
    ],
)
def test_the_models_generation_defaults_fill_what_the_client_leaves_out(
    tmp_path, engine_args, asked, expected
):
    weights = shutil.ignore_patterns("*.safetensors")
    shutil.copytree(tokenizers.folder("small"), tmp_path, dirs_exist_ok=True, ignore=weights)
    defaults = {"temperature": 0.3, "top_k": 7, "max_new_tokens": 50, "eos_token_id": [2, 5]}
    (tmp_path / "generation_config.json").write_text(json.dumps(defaults))
    model = tokenizers.load("small", model=str(tmp_path), engine_args=engine_args)
    [choice], _ = build_choices(model, Request(None, [RawPrompt([9])], asked))
    sampling = choice.generation.sampling
    assert (sampling.temperature, sampling.top_k, sampling.max_tokens) == expected
    assert sampling.stop_token_ids == (model.tokenizer.end_token, 2, 5)
