"""Conversations through real templates."""

import json
import re
import shutil
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from callgate_router.core.errors import RequestError
from callgate_router.core.request import Conversation, Turn
from tests.support import shared, tokenizers
from tests.support.rendering import render
from tests.support.samples import tool, user

TOOLS = [
    tool(
        "get_weather",
        ["city"],
        unit={"type": "string", "description": "°C & <F>"},
        city={"type": "string", "description": "é"},
    )
]
SYSTEM = {"role": "system", "content": "Be brief."}


def loop(id="a1b2c3d4e", arguments='{"city":"Troms\\u00f8"}', content=None, **more):
    call = {
        "id": id,
        "type": "function",
        "function": {"name": "get_weather", "arguments": arguments},
    }
    return [
        *user("Weather?"),
        {"role": "assistant", "content": content, "tool_calls": [call], **more},
        {"role": "tool", "tool_call_id": id, "content": "4 °C"},
    ]


def by_transformers(name, messages, tools):
    variables = shared.special_tokens(name)
    try:
        [text], _ = render_jinja_template(
            [messages], tools, None, shared.source(name), add_generation_prompt=True, **variables
        )
    except Exception:
        return None
    return text


@shared.each_template(renders_calls=True)
def test_a_tool_conversation_renders_as_transformers_renders_it(name, monkeypatch):
    """`transformers` is given the first form of the history that shows the call properly."""
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    monkeypatch.setattr(
        "transformers.utils.chat_template_utils.datetime", SimpleNamespace(now=lambda: midnight)
    )
    tools = TOOLS if shared.analysis(name).shows_tools else None
    id = "functions.get_weather:0" if name.startswith("kimi") else "a1b2c3d4e"
    # This template shows tools only in a system message.
    opening = [SYSTEM] if name == "functiongemma" else []
    meant = {"city": "Tromsø"}
    forms = [
        (arguments, content)
        for content in ("", None)
        for arguments in (meant, json.dumps(meant, ensure_ascii=False))
    ]
    texts = [by_transformers(name, [*opening, *loop(id, *form)], tools) for form in forms]
    with_call = [text for text in texts if text and "Troms" in text]
    proper = [text for text in with_call if "{'city'" not in text and '\\"city' not in text]
    assert render(name, [*opening, *loop()], tools=tools) == (proper or with_call)[0]


@shared.each_template()
def test_nothing_that_a_client_said_is_lost_or_moved(name):
    late = [
        *user("Qz1"),
        {"role": "assistant", "content": "Qz2"},
        {"role": "system", "content": "Qz3"},
        *user("Qz4"),
    ]
    text = render(name, late)
    assert re.findall(r"Qz\d", text) == ["Qz1", "Qz2", "Qz3", "Qz4"]
    assert text.startswith(render(name, [*late[:2], late[3]]).partition("Qz2")[0])
    with_empty_turn = [*user("Hi"), {"role": "assistant", "tool_calls": []}, *user("So?")]
    assert "None" not in render(name, with_empty_turn).partition("Hi")[2]
    assert render(name, user([{"type": "text", "text": "Hi"}])) == render(name, user("Hi"))


@shared.each_template(renders_calls=True)
def test_history_as_agents_send_it_is_accepted(name):
    bare_tool = {"type": "function", "function": {"name": "get_weather"}}
    tools = [bare_tool] if shared.analysis(name).shows_tools else None
    rule = {"role": "developer", "content": "Qzrule"}
    reminder = {"role": "system", "content": "Qzreminder"}
    history = loop("call_1", '{"city": "Tro', "Looking.", reasoning="Hm.")
    text = render(name, [SYSTEM, rule, *history, reminder], tools=tools)
    assert "4 °C" in text or "4 \\u00b0C" in text
    assert text.rfind("Qzreminder") > text.rfind("Weather?")
    assert "Qzrule" in text
    assert "Be brief." in text


@shared.needs_templates
@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
@pytest.mark.parametrize(
    "name", ["qwen3", "gpt-oss", "ministral-3-reasoning", "command-r7b", "gemma-4"]
)
def test_reasoning_reaches_the_template_under_the_name_that_it_reads(name, key):
    assert "Qzthought" in render(name, loop(**{key: "Qzthought"}), tools=TOOLS)


@shared.needs_templates
def test_history_shows_ids_as_the_model_writes_them():
    twice = [*loop("toolu_x"), {"role": "assistant", "content": "Cold."}, *loop("toolu_x")]
    kimi = re.findall(r"functions[\w.:]+", render("kimi-k2.5", twice, tools=TOOLS))
    assert kimi == ["functions.get_weather:0"] * 2 + ["functions.get_weather:1"] * 2
    # This template numbers the calls itself.
    assert render("kimi-k2", twice, tools=TOOLS).count("functions.get_weather:0") == 4
    mistral = render("mistral-nemo", twice, tools=TOOLS)
    first, result, second, other = re.findall(r'id": "(\w+)"', mistral)
    assert (len(first), first, second) == (9, result, other)
    assert first != second
    assert first in render("mistral-nemo", twice[:3], tools=TOOLS)


@shared.needs_templates
def test_a_developer_is_a_system_unless_the_template_knows_it():
    messages = [SYSTEM, {"role": "developer", "content": "Rule."}, *user("Hi")]
    merged = "<|im_start|>system\nBe brief.\n\nRule.<|im_end|>"
    assert render("qwen2.5", messages).startswith(merged)
    knowing = (
        "{% for m in messages %}"
        "{{ 'DEV' if m.role == 'developer' else m.role }}:{{ m.content }} "
        "{% endfor %}"
    )
    model = tokenizers.load("small", chat_template=knowing)
    turns = [Turn(message["role"], message["content"]) for message in messages]
    ids = model.encode(Conversation(turns))
    assert model.tokenizer.decode(ids) == "system:Be brief. DEV:Rule. user:Hi "


def test_a_named_tool_use_template_serves_requests_with_tools(tmp_path):
    shutil.copytree(tokenizers.folder("sentencepiece"), tmp_path, dirs_exist_ok=True)
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    sources = {
        "default": "plain {{ messages[-1].content }}",
        "tool_use": "{{ tools[0].function.name }} {{ messages[-1].content }}",
    }
    config["chat_template"] = [
        {"name": name, "template": source} for name, source in sources.items()
    ]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    model = tokenizers.load("small", model=str(tmp_path))
    texts = [
        model.tokenizer.decode(model.encode(Conversation([Turn("user", "Hi")], tools)))
        for tools in ([], TOOLS)
    ]
    assert texts == ["plain Hi", "get_weather Hi"]


@pytest.mark.parametrize(
    "escape",
    [
        "messages.__class__.__mro__",
        "messages[0].clear()",
        "'{0.__class__.__mro__}'.format(messages)",
    ],
)
def test_a_template_runs_in_a_sandbox(escape):
    model = tokenizers.load("small", chat_template=f"{{{{ {escape} }}}}")
    with pytest.raises(RequestError, match="unsafe"):
        model.encode(Conversation([Turn("user", "Hi")]))
