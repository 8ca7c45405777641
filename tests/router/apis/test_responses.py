"""OpenAI's Responses API, with its own SDK."""

import json

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from callgate_router.apis.responses.custom_input import CustomInputDecoder
from tests.support.engines import Dying
from tests.support.samples import RESPONSES_TOOLS, TOOLS, user
from tests.support.servers import router

WEATHER, TIME = RESPONSES_TOOLS
PATCH = {
    "type": "custom",
    "name": "apply_patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "a: X"},
}
PATCH_TEXT = '*** Begin Patch\n+print("é\\")\n*** End Patch'
IMAGE = {"type": "input_image", "image_url": "data:,"}
SCHEMA_FORMAT = {"type": "json_schema", "name": "n", "schema": {"enum": ["only"]}}
EVENT = TypeAdapter(ResponseStreamEvent)


def post(server, input, **fields):
    return server.http.post("/v1/responses", json={"input": input, **fields})


def events(server, input, **fields):
    """Return a stream's events, after checking their types and their sequence numbers."""
    stream = server.events("/v1/responses", input=input, **fields)
    numbers = [EVENT.validate_python(event).sequence_number for event in stream]
    assert numbers == list(range(len(stream)))
    return stream


def done(stream):
    """Return the items that a stream reported as done."""
    return [event["item"] for event in stream if event["type"] == "response.output_item.done"]


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": "", "tools": list(tools)}


def test_a_stream_has_its_events_in_order_and_of_the_sdks_types(server):
    stream = events(server, "#think", tools=RESPONSES_TOOLS)
    steps = dict.fromkeys(
        (event.get("output_index"), event["type"].removeprefix("response.")) for event in stream
    )
    part = [
        "output_item.added",
        "content_part.added",
        "{}.delta",
        "{}.done",
        "content_part.done",
        "output_item.done",
    ]
    assert list(steps) == [
        (None, "created"),
        (None, "in_progress"),
        *((0, name.format("reasoning_text")) for name in part),
        *((1, name.format("output_text")) for name in part),
        *((2, name.format("function_call_arguments")) for name in part if "content" not in name),
        (None, "completed"),
    ]
    response = stream[-1]["response"]
    reasoning, message, call = response["output"]
    assert done(stream) == response["output"]
    assert reasoning["summary"] == []
    assert reasoning["content"] == [{"type": "reasoning_text", "text": "Rain, maybe."}]
    assert message["content"][0]["text"] == "Let me look."
    assert call["arguments"] == '{"city": "Paris"}'
    usage = response["usage"]
    assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"]
    assert 4 <= usage["output_tokens_details"]["reasoning_tokens"] <= 10


@pytest.mark.parametrize(
    ("match", "limit", "status", "details"),
    [("#two", 20, "incomplete", {"reason": "max_output_tokens"}), ("#call", 99, "completed", None)],
)
def test_a_call_that_is_cut_or_breaks_its_strict_schema_is_never_done(
    server, match, limit, status, details
):
    schema = {"type": "object", "properties": {"city": {"type": "integer"}}}
    fields = {
        "tools": [WEATHER | {"strict": True, "parameters": schema}],
        "max_output_tokens": limit,
    }
    stream = events(server, match, **fields)
    for response in (stream[-1]["response"], post(server, match, **fields).json()):
        assert (response["status"], response["output"][-1]["status"]) == (status, "incomplete")
        assert response["incomplete_details"] == details
    assert stream[-1]["type"] == f"response.{status}"
    assert done(stream) == stream[-1]["response"]["output"][:-1]


def test_a_custom_tool_gets_raw_text_and_is_history(watched):
    server, engine = watched
    stream = events(server, "#patch", tools=[PATCH, {"type": "web_search"}])
    [call] = done(stream)
    delta_type = "response.custom_tool_call_input.delta"
    deltas = [event["delta"] for event in stream if event["type"] == delta_type]
    assert call["type"] == "custom_tool_call"
    assert call["input"] == "".join(deltas) == PATCH_TEXT
    assert len(deltas) > 5
    assert "a: X" in engine.prompt
    assert "web_search" not in engine.prompt
    output = {"type": "custom_tool_call_output", "call_id": call["call_id"], "output": "#hello"}
    post(server, [*user("Go"), call, output], tools=[PATCH])
    assert json.dumps({"input": PATCH_TEXT}, ensure_ascii=False) in engine.prompt


@pytest.mark.parametrize(
    ("arguments", "raw"),
    [
        (r'{ "input" : "a\n\"b\\ \u00e9\ud83c\udf27", "more": "x"}', 'a\n"b\\ é🌧'),
        (r'{"input": "\ud83c alone"}', "? alone"),
        ('{"why": "x", "input": "late"}', "late"),
        ('{"patch": "another key"}', "another key"),
        ('{"input": 5}', '{"input": 5}'),
        ('{"a": "1", "b": "2"}', '{"a": "1", "b": "2"}'),
    ],
)
def test_a_custom_input_is_the_same_in_any_chunks(arguments, raw):
    for size in (1, 2, 3, 5, 100):
        decoder = CustomInputDecoder()
        pieces = [arguments[start : start + size] for start in range(0, len(arguments), size)]
        streamed = "".join(map(decoder.feed, pieces))
        assert streamed + decoder.finish() == raw


def test_a_namespaced_call_has_its_namespace_apart(server):
    [call] = done(events(server, "#call", tools=[namespace("sky", WEATHER)]))
    assert (call["namespace"], call["name"]) == ("sky", "get_weather")


def test_tools_of_one_name_in_two_namespaces_stay_apart(watched):
    server, engine = watched
    call = {
        "type": "function_call",
        "call_id": "c",
        "namespace": "b",
        "name": "get_weather",
        "arguments": "{}",
    }
    output = {"type": "function_call_output", "call_id": "c", "output": "#call"}
    tools = [namespace("a", WEATHER), namespace("b", WEATHER), WEATHER]
    [made] = post(server, [*user("Go"), call, output], tools=tools).json()["output"]
    assert "namespace" not in made
    assert [engine.prompt.count(f'"{name}get_weather"') for name in ("a__", "b__", "")] == [1, 2, 1]


def test_a_conversation_has_the_prompt_that_it_has_in_chat(watched):
    server, engine = watched
    items = [
        {"role": "developer", "content": [{"type": "input_text", "text": "Be kind."}]},
        *user("Go"),
        {"type": "reasoning", "summary": [], "content": None, "encrypted_content": None},
        {"type": "web_search_call", "id": "ws_1", "action": {}},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "Both."}],
        },
        *(
            {"type": "function_call", "call_id": id, "name": "get_time", "arguments": ""}
            for id in "ab"
        ),
        {
            "type": "function_call_output",
            "call_id": "a",
            "output": [{"type": "input_text", "text": "1"}, IMAGE],
        },
        {"type": "function_call_output", "call_id": "b", "output": "#hello"},
    ]
    extras = {
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "k",
        "reasoning": {"effort": "high"},
    }
    response = post(server, items, instructions="Be brief.", tools=RESPONSES_TOOLS, **extras)
    Response.model_validate(response.json())
    prompt = engine.prompt
    calls = [{"id": id, "function": {"name": "get_time"}} for id in "ab"]
    messages = [
        {"role": "system", "content": "Be brief.\n\nBe kind."},
        *user("Go"),
        {"role": "assistant", "content": "Both.", "tool_calls": calls},
        {
            "role": "tool",
            "tool_call_id": "a",
            "content": "1\n[image omitted: the model reads only text]",
        },
        {"role": "tool", "tool_call_id": "b", "content": "#hello"},
    ]
    server.choice(messages, tools=TOOLS)
    assert prompt == engine.prompt


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        ({"tools": [], "text": {"format": SCHEMA_FORMAT}}, "only"),
        ({"tool_choice": {"type": "custom", "name": "apply_patch"}}, "apply_patch"),
        ({"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [TIME]}}, "get_time"),
    ],
)
def test_a_constraint_reaches_the_engine_as_a_grammar(watched, fields, wanted):
    server, engine = watched
    assert post(server, "#hello", **{"tools": [WEATHER, TIME, PATCH]} | fields).status_code == 200
    tag = engine.generation.sampling.grammar.tag
    assert wanted in tag
    assert "get_weather" not in tag


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": []}, "input"),
        ({"input": [{"role": "user", "content": [IMAGE]}]}, "input[0].content[0]"),
        ({"input": [{"type": "function_call", "name": "f"}]}, "input[0].call_id"),
        ({"input": [{"type": "compaction"}]}, "input[0]"),
        ({"tools": [namespace("a", {"type": "function"})]}, "tools[0].tools[0].name"),
        ({"tools": RESPONSES_TOOLS, "tool_choice": {"type": "web_search"}}, "tool_choice.type"),
        ({"background": True}, "background"),
        ({"previous_response_id": "resp_none"}, "previous_response_id"),
    ],
)
def test_a_bad_field_is_named(server, fields, param):
    response = post(server, **{"input": "#hello", "stream": True} | fields)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)


def test_overflow_is_a_failed_response_in_a_stream_and_otherwise_a_400(server):
    created, failed = server.events("/v1/responses", input="word " * 5000)
    assert (created["type"], failed["type"]) == ("response.created", "response.failed")
    assert failed["response"]["error"]["code"] == "context_length_exceeded"
    assert post(server, "word " * 5000).json()["error"]["code"] == "context_length_exceeded"


def test_a_failure_ends_the_stream_with_no_item_done(replayed):
    with router(replayed, make_engine=Dying) as server:
        stream = events(server, "Hi")
    assert stream[-1]["type"] == "response.failed"
    assert stream[-1]["response"]["error"]["code"] == "server_error"
    assert done(stream) == []


def test_a_call_that_no_client_can_read_is_done_so_that_the_model_hears_of_it(server):
    [function] = done(events(server, "#broken", tools=RESPONSES_TOOLS))
    assert (function["status"], function["arguments"][:15]) == ("incomplete", '{"city": Paris}')
    [custom] = done(events(server, "#broken", tools=[PATCH | {"name": "get_weather"}]))
    assert (custom["status"], custom["input"][:15]) == ("incomplete", '{"city": Paris}')


def test_a_clients_search_for_tools_is_a_call_and_its_result_loads_them(watched):
    server, engine = watched
    search = {
        "type": "tool_search",
        "execution": "client",
        "description": "Find tools.",
        "parameters": {},
    }
    [call] = done(events(server, "#search", tools=[search]))
    assert (call["type"], call["execution"]) == ("tool_search_call", "client")
    assert call["arguments"] == {"query": "sky"}
    result = {
        "type": "tool_search_output",
        "call_id": call["call_id"],
        "tools": [namespace("sky", WEATHER)],
    }
    items = [*user("Go"), call, result, result, *user("#call")]
    first = post(server, items, tools=[search]).json()
    assert (first["output"][0]["namespace"], first["output"][0]["name"]) == ("sky", "get_weather")
    assert '{"name": "tool_search", "arguments": {"query": "sky"}}' in engine.prompt
    post(server, "#hello", previous_response_id=first["id"], tools=[search])
    assert engine.prompt.count("(In sky.) Run get_weather.") == 1


def test_a_responses_input_can_be_counted_and_listed(server):
    responses = server.sdk.responses
    items = [
        {"role": "user", "content": "Is it wet?"},
        {"type": "function_call", "call_id": "c", "name": "get_time", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "#hello"},
    ]
    first = responses.create(model="m", input=items)
    fields = {"model": "m", "input": "#hello", "previous_response_id": first.id}
    second = responses.create(**fields)
    assert responses.input_tokens.count(**fields).input_tokens == second.usage.input_tokens

    listed = list(responses.input_items.list(second.id, order="asc", limit=2))
    assert [item.type for item in listed[:3]] == [
        "message",
        "function_call",
        "function_call_output",
    ]
    assert [item.content[0].text for item in listed[3:]] == [first.output_text, "#hello"]
    assert list(responses.input_items.list(second.id)) == listed[::-1]
    assert responses.create(model="m", input=listed).usage == second.usage
    with pytest.raises(openai.NotFoundError):
        responses.input_items.list("resp_none")
    with pytest.raises(openai.BadRequestError, match="after"):
        responses.input_items.list(second.id, after="in_none")
