"""Anthropic's Messages API, with its own SDK."""

import json

import anthropic
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import TypeAdapter

from callgate_router.http import reply_response
from tests.support.engines import Dying, Watched
from tests.support.samples import ANTHROPIC_TOOLS, TOOLS, user
from tests.support.servers import router
from tests.support.tenants import access

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
USE = {"type": "tool_use", "id": "toolu_1", "name": "get_weather", "input": {"city": "Paris"}}
CALL = {"id": "toolu_1", "function": {"name": "get_weather", "arguments": '{"city": "Paris"}'}}
EVENT = TypeAdapter(RawMessageStreamEvent)
JUST_ONE = {"type": "any", "disable_parallel_tool_use": True}
NAMED = {"type": "tool", "name": "get_weather"}
REDACTED = {"type": "redacted_thinking", "data": "x"}
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
WEB_FETCH = {"type": "web_fetch_20250910", "name": "web_fetch"}
BAD_STRICT_TOOL = {"name": "f", "strict": True, "input_schema": {"type": 1}}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def post(server, messages, path="/v1/messages", **fields):
    body = {"model": "m", "max_tokens": 99, "messages": messages}
    return server.http.post(path, json=body | fields)


def events(server, match, **fields):
    body = {"max_tokens": 99, "messages": user(match), "tools": ANTHROPIC_TOOLS}
    return server.events("/v1/messages", **body | fields)


def test_a_stream_has_its_events_in_order_and_of_the_sdks_types(server):
    stream = events(server, "#think")
    for event in stream:
        EVENT.validate_python(event)
    steps = [
        (event["type"], event.get("index"), event.get("delta", {}).get("type")) for event in stream
    ]
    assert list(dict.fromkeys(steps)) == [
        ("message_start", None, None),
        ("content_block_start", 0, None),
        ("content_block_delta", 0, "thinking_delta"),
        ("content_block_delta", 0, "signature_delta"),
        ("content_block_stop", 0, None),
        ("content_block_start", 1, None),
        ("content_block_delta", 1, "text_delta"),
        ("content_block_stop", 1, None),
        ("content_block_start", 2, None),
        ("content_block_delta", 2, "input_json_delta"),
        ("content_block_stop", 2, None),
        ("message_delta", None, None),
        ("message_stop", None, None),
    ]
    blocks = [event["content_block"] for event in stream if "content_block" in event]
    assert [block["input"] for block in blocks if block.get("id")] == [{}]


@pytest.mark.parametrize(
    ("match", "fields", "reason", "sequence", "block_types"),
    [
        ("#hello", {}, "end_turn", None, ["text"]),
        ("#hello", {"stop_sequences": ["world"]}, "stop_sequence", "world", ["text"]),
        ("#two", {}, "tool_use", None, ["text", "tool_use", "tool_use"]),
        ("#two", {"tool_choice": JUST_ONE}, "tool_use", None, ["text", "tool_use"]),
        ("#call", {"tool_choice": NAMED}, "tool_use", None, ["tool_use"]),
        ("#call", {"max_tokens": 16}, "max_tokens", None, ["tool_use"]),
        ("#broken", {}, "end_turn", None, ["tool_use"]),
    ],
)
def test_why_a_reply_stops(server, match, fields, reason, sequence, block_types):
    response = post(server, user(match), tools=ANTHROPIC_TOOLS, **fields)
    whole = Message.model_validate(response.json())
    assert (whole.stop_reason, whole.stop_sequence) == (reason, sequence)
    assert [block.type for block in whole.content] == block_types
    message_delta = events(server, match, **fields)[-2]
    assert message_delta["delta"] == {"stop_reason": reason, "stop_sequence": sequence}


def result(content, **more):
    return {"type": "tool_result", "tool_use_id": "toolu_1", "content": content, **more}


def answered(content):
    """Return a call and its result, as Chat Completions messages."""
    answer = {"role": "tool", "tool_call_id": "toolu_1", "content": content}
    return [{"role": "assistant", "tool_calls": [CALL]}, answer]


def used(*blocks):
    """Return a call and the user's blocks that follow it, as Anthropic messages."""
    return [{"role": "assistant", "content": [USE]}, {"role": "user", "content": list(blocks)}]


@pytest.mark.parametrize(
    ("later", "as_chat"),
    [
        (used(result("18")), answered("18")),
        (used(result(None, is_error=True)), answered("")),
        (used(text("And?"), result([text("a"), text("b")])), [*answered("a\nb"), *user("And?")]),
        (used(result([{"type": "tool_reference", "tool_name": "get_time"}])), answered("get_time")),
        (used(result([IMAGE])), answered([{"type": "image"}])),
        ([{"role": "system", "content": "Hurry."}], [{"role": "system", "content": "Hurry."}]),
        (user("More."), None),
        (
            [{"role": "assistant", "content": [REDACTED, text("Hm.")]}, *user("Go")],
            [{"role": "assistant", "content": "Hm."}, *user("Go")],
        ),
    ],
)
def test_a_conversation_has_the_prompt_that_it_has_in_chat(watched, later, as_chat):
    server, engine = watched
    system = [
        text("x-anthropic-billing-header: cch=1;"),
        text("Be brief.", cache_control={"type": "ephemeral"}),
    ]
    fields = {
        "system": system,
        "tools": [*ANTHROPIC_TOOLS, WEB_SEARCH],
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "high"},
        "metadata": {"user_id": "u"},
    }
    messages = [*user("#hello"), *later]
    assert post(server, messages, "/v1/messages?beta=true", **fields).status_code == 200
    prompt = engine.prompt
    prompt_tokens = len(engine.generation.prompt)
    chat = [*user("#hello"), *as_chat] if as_chat else user("#hello\nMore.")
    server.choice([{"role": "system", "content": "Be brief."}, *chat], tools=TOOLS)
    assert prompt == engine.prompt
    count = server.anthropic.messages.count_tokens(model="m", messages=messages, extra_body=fields)
    assert count.input_tokens == prompt_tokens


def test_a_turn_begins_with_the_prompt_of_the_one_before(watched):
    server, engine = watched
    messages = user("#two")
    prompts = []
    for turn in range(3):
        reply = server.anthropic.messages.create(
            model="m",
            max_tokens=99,
            messages=messages,
            system=f"x-anthropic-billing-header: cch={turn};\nBe brief.",
            tools=ANTHROPIC_TOOLS,
        )
        prompts.append(engine.prompt)
        call_ids = [block.id for block in reply.content if block.type == "tool_use"]
        results = [result("#two", tool_use_id=call_id) for call_id in call_ids]
        messages += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": results},
        ]
    assert prompts[2].startswith(prompts[1])
    assert prompts[1].startswith(prompts[0] + "Let me look.\n<tool_call>")


def test_thinking_that_comes_back_reaches_the_template_and_so_does_the_switch(replayed):
    template = (
        "{{ enable_thinking }}"
        "{% for m in messages %} {{ m.reasoning_content }}/{{ m.content }}{% endfor %}"
    )
    thought = [{"type": "thinking", "thinking": "Hm", "signature": "x"}, text("Yes")]
    messages = [*user("a"), {"role": "assistant", "content": thought}, *user("#hello")]
    engine = Watched()
    with router(replayed | {"chat_template": template}, make_engine=engine.around) as server:
        for thinking_type, switch in [("enabled", True), ("adaptive", True), ("disabled", False)]:
            post(server, messages, thinking={"type": thinking_type, "budget_tokens": 1024})
            assert engine.prompt == f"{switch} /a Hm/Yes /#hello"


def test_an_assistants_last_text_is_continued(watched):
    server, engine = watched
    post(server, [*user("#hello"), {"role": "assistant", "content": "Well,"}])
    assert engine.prompt.endswith("assistant<|end_of_role|>Well,")


def test_input_tokens_leave_out_the_cached_ones(watched, monkeypatch):
    server, engine = watched
    monkeypatch.setattr(engine, "cached", 20)
    first, *_, totals, _ = server.events("/v1/messages", max_tokens=99, messages=user("#hello"))
    usage = {
        "input_tokens": 12,
        "cache_read_input_tokens": 20,
        "cache_creation_input_tokens": 0,
        "output_tokens": 9,
    }
    assert (first["message"]["usage"], totals["usage"]) == (usage | {"output_tokens": 0}, usage)
    assert post(server, user("#hello")).json()["usage"] == usage


def test_max_tokens_gives_way_and_a_prompt_does_not(server):
    assert post(server, user("#hello"), max_tokens=32_000).status_code == 200
    assert post(server, user("word " * 5000 + "#hello"), stream=True).json() == {
        "type": "error",
        "error": {
            "type": "invalid_request_error",
            "message": "prompt is too long: 5032 tokens > 4096 maximum",
        },
    }


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"max_tokens": None}, "max_tokens"),
        ({"messages": [{"role": "user", "content": [text("a"), IMAGE]}]}, "messages[0].content[1]"),
        ({"tools": [{"name": "f"}]}, "tools[0].input_schema"),
        ({"tools": [{"type": "bash_1"}, BAD_STRICT_TOOL]}, "tools[1].input"),
        (
            {"tools": ANTHROPIC_TOOLS, "tool_choice": {"type": "tool", "name": "get_tim"}},
            "did you mean 'get_time'",
        ),
        ({"mcp_servers": [{}]}, "mcp_servers"),
        ({"tools": [WEB_SEARCH]}, "Anthropic's servers, such as 'web_search_20250305'"),
        ({"tools": [WEB_FETCH, WEB_SEARCH]}, "web_fetch_20250910"),
        (
            {"tools": [WEB_SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}},
            "Anthropic's servers",
        ),
    ],
)
def test_a_bad_field_is_named(server, fields, named):
    response = post(server, **{"messages": user("#hello"), "stream": True} | fields)
    assert (response.status_code, response.json()["error"]["type"]) == (
        400,
        "invalid_request_error",
    )
    assert named in response.json()["error"]["message"]


@pytest.mark.parametrize(
    "tools", [[], [WEB_SEARCH, *ANTHROPIC_TOOLS], [{"type": "bash_20250124", "name": "bash"}]]
)
def test_a_request_that_is_not_only_for_server_tools_is_answered(server, tools):
    assert post(server, user("#hello"), tools=tools).status_code == 200


def test_keys_and_limits_have_anthropics_errors(replayed):
    def error_type(key, model="m"):
        with pytest.raises(anthropic.APIStatusError) as caught:
            server.with_key(key).anthropic.messages.create(
                model=model, max_tokens=9, messages=user("#hello")
            )
        return caught.value.body["error"]["type"]

    with router(replayed, **access(a={"limits": {"requests_per_minute": 1}})) as server:
        assert post(server.with_key("a"), user("#hello")).status_code == 200
        models = server.with_key("a").anthropic.models.list()
        assert [model.display_name for model in models] == ["m"]
        assert error_type("wrong") == "authentication_error"
        assert error_type("admin") == "permission_error"
        assert error_type("a", model="other") == "not_found_error"
        assert error_type("a") == "rate_limit_error"


def test_a_silent_stream_gets_pings(replayed, monkeypatch):
    monkeypatch.setattr(reply_response, "SILENCE_CHECK_S", 0.05)
    body = {"max_tokens": 99, "messages": user("#long"), "stream": True}
    with (
        router(replayed | {"replay_step_ms": 300}) as server,
        server.http.stream("POST", "/v1/messages", json=body) as response,
    ):
        lines = response.iter_lines()
        assert next(lines) == "event: message_start"
        assert "event: ping" in lines
        assert json.loads(next(lines).removeprefix("data: ")) == {"type": "ping"}


def test_a_failure_is_an_event(replayed):
    with router(replayed, make_engine=Dying) as server:
        last = events(server, "Hi")[-1]
    assert last["error"] == {"type": "overloaded_error", "message": "The engine died."}


def test_input_that_is_not_json_does_not_pass_for_none(server):
    message = server.anthropic.messages.create(
        model="m", max_tokens=99, messages=user("#broken"), tools=ANTHROPIC_TOOLS
    )
    assert [block.input["INVALID_JSON"][:15] for block in message.content] == ['{"city": Paris}']
