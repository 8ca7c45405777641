"""Choosing a served model's format, and proving it."""

import json
import shutil

import pytest

from callgate_router.core.request import Conversation, PastCall, Turn
from tests.support import shared, tokenizers
from tests.support.samples import TOOLS, user, write_script
from tests.support.servers import router

LOOP = [
    Turn("user", "Weather?"),
    Turn("assistant", calls=(PastCall("call_1", "get_weather", '{"city":"Oslo"}'),)),
    Turn("tool", "4 °C", call_id="call_1"),
]


def prompt(model, tools=TOOLS):
    return model.tokenizer.decode(model.encode(Conversation(LOOP, tools)))


def test_a_parser_that_disagrees_is_reported_with_the_text_and_the_right_format(caplog):
    tokenizers.load("granite", tool_call_parser="hermes")
    assert not caplog.text
    tokenizers.load("granite", tool_call_parser="mistral")
    assert '{"name": "get_weather", "arguments": {"city": "Paris", "days": 3}}' in caplog.text
    assert "CallSyntax(start='<tool_call>\\n'" in caplog.text


@pytest.mark.parametrize("parser", [None, "internlm2_5"])
def test_internlm_gets_our_template_since_its_own_has_no_tools(parser):
    model = tokenizers.load("custom", tool_call_parser=parser)
    text = prompt(model).replace(" ", "")
    call = '{"name":"get_weather","parameters":{"city":"Oslo"}}'
    assert f"<|action_start|><|plugin|>\n{call}<|action_end|>" in text
    assert "get_time" in text
    assert not model.chat.resolved_format.misread


@shared.needs_templates
def test_granite_3_gets_history_as_the_model_writes_calls(tmp_path):
    weights = shutil.ignore_patterns("*.safet*")
    shutil.copytree(tokenizers.folder("small"), tmp_path, dirs_exist_ok=True, ignore=weights)
    shutil.copy(shared.path("granite-3.0"), tmp_path / "chat_template.jinja")
    text = prompt(tokenizers.load("small", model=str(tmp_path), tool_call_parser="granite"))
    call = json.dumps([{"name": "get_weather", "arguments": {"city": "Oslo"}}])
    assert f"assistant<|end_of_role|><|tool_call|>{call}<|end_of_text|>" in text
    assert "tool_response<|end_of_role|>4 °C" in text


def test_calls_are_written_into_the_text_where_the_template_drops_them():
    template = (
        "{{ tools | tojson }}"
        "{% for m in messages if m.role != 'tool' %}|{{ m.role }}:{{ m.content }}{% endfor %}"
    )
    text = prompt(tokenizers.load("small", chat_template=template, tool_call_parser="pythonic"))
    assert text.endswith("|user:Weather?|assistant:[get_weather(city='Oslo')]|user:4 °C")


def test_tools_are_refused_while_no_format_is_known(replayed):
    template = "{{ tools | tojson }}{{ messages[-1].content }}"
    with router(replayed | tokenizers.keys("small") | {"chat_template": template}) as server:
        error = server.chat(user("#call"), tools=TOOLS).json()["error"]
        assert "tool_call_parser" in error["message"]
        assert server.chat(user("#hello")).status_code == 200


@shared.needs_templates
@pytest.mark.parametrize(
    "name", ["qwen3.5", "gpt-oss", "gemma-4", "step3-reconstructed", "llama-3.2-pythonic"]
)
def test_a_server_needs_only_the_template(replayed, tmp_path, name):
    case = max(
        shared.cases(name),
        key=lambda case: (bool(case["expected"]["calls"]), case["expected"]["reasoning"]),
    )
    script = write_script(tmp_path / "script.jsonl", {"": case["text"]})
    with router(replayed | {"chat_template": str(shared.path(name)), "replay": script}) as server:
        message = server.choice(user("Hi"), tools=case["tools"])["message"]
    calls = [
        call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
        for call in message["tool_calls"]
    ]
    assert calls == case["expected"]["calls"]
    assert message.get("reasoning", "") == case["expected"]["reasoning"]
