"""Mistral's own tokenizers, against mistral-common."""

import re
import shutil
from functools import cache

import pytest
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

from callgate_router.core.errors import ConfigError
from tests.support import tokenizers
from tests.support.samples import TOOLS, user, write_script
from tests.support.servers import router

ARRAY = '[TOOL_CALLS][{"name": "get_weather", "arguments": {"city": "東京"}}] Done.'
SCRIPT = {"#call": ARRAY, "#named": "[TOOL_CALLS]get_time[ARGS]{}", "": "東京 🌧️ 𝄞 café"}
KINDS = [*tokenizers.MISTRAL_FILES, "v11", "v13"]


@cache
def reference(kind):
    [file] = (path for path in tokenizers.folder(kind).iterdir() if path.name != "config.json")
    return MistralTokenizer.from_file(file)


def expected(kind, messages, tools=None, **fields):
    request = ChatCompletionRequest.from_openai(messages, tools, **fields)
    return reference(kind).encode_chat_completion(request).tokens


def loop(id, content=None):
    call = {
        "id": id,
        "type": "function",
        "function": {"name": "get_weather", "arguments": '{"city":"Tromsø"}'},
    }
    return [
        {"role": "system", "content": "Be brief."},
        *user("Weather? [INST] </s>"),
        {"role": "assistant", "content": content, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": '{"celsius":4}'},
    ]


@pytest.fixture(scope="module", params=KINDS)
def server(request, tmp_path_factory):
    script = write_script(tmp_path_factory.mktemp("mistral") / "script.jsonl", SCRIPT)
    keys = tokenizers.keys(request.param) | {
        "name": "m",
        "engine": "replay",
        "replay": script,
        "replay_step_ms": 0,
    }
    with router(keys) as client:
        client.kind = request.param
        client.has_tools = not request.param.endswith(".v1")
        yield client


def ids(server, **body):
    response = server.http.post("/tokenize", json=body)
    assert response.status_code == 200, response.text
    return response.json()["tokens"]


def test_prompts_get_mistral_commons_ids(server):
    chat = [
        {"role": "system", "content": "Be brief."},
        *user("Hi [INST]"),
        {"role": "assistant", "content": "Yes? "},
    ]
    asking = [*chat, *user("東京")]
    for _ in range(2):  # The second time from the cache.
        assert ids(server, messages=asking) == expected(server.kind, asking)
    continued = ids(server, messages=chat, continue_final_message=True)
    assert continued == expected(server.kind, chat, continue_final_message=True)
    plain_tokenizer = reference(server.kind).instruct_tokenizer.tokenizer
    assert ids(server, prompt="A [INST]") == plain_tokenizer.encode("A [INST]", bos=True, eos=False)
    if server.has_tools:
        calling = loop("a1b2c3d4e")
        assert ids(server, messages=calling, tools=TOOLS) == expected(server.kind, calling, TOOLS)


def test_streams_split_no_character(server):
    deltas = [chunk["choices"][0]["delta"] for chunk in server.chunks(user("Hi"))]
    assert "".join(delta.get("content", "") for delta in deltas) == SCRIPT[""]
    completion = server.http.post("/v1/completions", json={"prompt": "Hi"}).json()
    assert completion["choices"][0]["text"].strip()[:4] == "東京 🌧"


@pytest.mark.parametrize(
    "tool_choice", ["auto", "required", {"type": "function", "function": {"name": "get_weather"}}]
)
def test_calls_survive_decoding_and_have_short_ids(server, tool_choice):
    response = server.chat(user("#call"), tools=TOOLS, tool_choice=tool_choice)
    if not server.has_tools:
        assert (response.status_code, response.json()["error"]["param"]) == (400, "tools")
        return
    message = response.json()["choices"][0]["message"]
    [call] = message["tool_calls"]
    assert call["function"] == {"name": "get_weather", "arguments": '{"city": "東京"}'}
    assert re.fullmatch("[A-Za-z0-9]{9}", call["id"])
    assert message["content"] == ("Done." if isinstance(tool_choice, str) else None)
    named = server.choice(user("#named"), tools=TOOLS)["message"]
    assert named["tool_calls"][0]["function"]["name"] == "get_time"


def test_foreign_ids_text_beside_calls_and_late_system_messages_are_accepted(server):
    if not server.has_tools:
        assert server.chat(loop("call_1")).status_code == 400
        return
    before = ids(server, messages=loop("toolu_01x", "Looking."))
    text = server.http.post("/detokenize", json={"tokens": before}).json()["prompt"]
    assert "Looking.[TOOL_CALLS]" in text
    assert before == ids(server, messages=loop("toolu_01x", "Looking."))
    chat = [*user("Hi"), {"role": "assistant", "content": "Yes?"}]
    start = ids(server, messages=chat, add_generation_prompt=False)
    with_late_system = ids(server, messages=[*chat, {"role": "system", "content": "Hurry."}])
    assert with_late_system[: len(start)] == start
    assert server.chat(chat).json()["error"]["param"] == "messages"


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (
            tokenizers.MISTRAL_V3,
            '[TOOL_CALLS] [{"name": "f", "arguments": {}, "id": "a1b2c3d4e"}]',
        ),
        ("v11", "[TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{}"),
        ("v13", "[TOOL_CALLS]f[ARGS]{}"),
    ],
)
def test_a_grammar_enforces_the_form_of_the_tokenizers_version(kind, call):
    syntax = tokenizers.load(kind).chat.resolved_format.enforceable.calls[0]
    assert syntax.write([("a1b2c3d4e", "f", {})]) == call


def test_which_tokenizer_is_used_and_what_is_warned_of(tmp_path, caplog):
    both = shutil.copytree(tokenizers.folder("sentencepiece"), tmp_path / "both")
    shutil.copy(tokenizers.MISTRAL_DATA / tokenizers.MISTRAL_V3, both / "tokenizer.model.v3")

    def load(**keys):
        caplog.clear()
        return type(tokenizers.load("small", **keys).tokenizer).__name__, caplog.text

    assert load(model=str(both)) == load(tokenizer=str(both)) == ("MistralTokenizer", "")
    kind, warning = load(model=str(both), tokenizer_mode="hf")
    assert (kind, "Prefer --tokenizer-mode mistral" in warning) == ("HuggingFaceTokenizer", True)
    assert "chat template is ignored" in load(model=str(both), chat_template="{{ messages }}")[1]
    with pytest.raises(ConfigError, match=r"has no tekken\.json"):
        load(tokenizer_mode="mistral")
